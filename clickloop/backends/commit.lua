#!lua
-- Store.commit. With the line above, a full server refuses the script whole instead of half-way.
--
-- KEYS: the head; then, for each operation, its table and that table's recency index.
-- ARGV: the expected revision, the new one, the state; then, for each operation, its name, its
-- cap (0 for none), how many arguments it has, and those.
local head = KEYS[1]
if (redis.call('HGET', head, 'revision') or '') ~= ARGV[1] then
  return 0
end

local CHUNK = 4000 -- `unpack` fails at twice as many

local function in_chunks(command, key, values, first, last)
  for from = first, last, CHUNK do
    redis.call(command, key, unpack(values, from, math.min(from + CHUNK - 1, last)))
  end
end

local function length_of(key, fields)
  local length = 0
  for from = 1, #fields, CHUNK do
    local held = redis.call('HMGET', key, unpack(fields, from, math.min(from + CHUNK - 1, #fields)))
    for at = 1, #held do
      length = length + #(held[at] or '')
    end
  end
  return length
end

-- The head holds the total length of each capped table's values.
local function make_room(key, index, excess)
  while excess > 0 do
    local oldest, count, freed = redis.call('ZRANGE', index, 0, 99), 0, 0
    local held = redis.call('HMGET', key, unpack(oldest))
    while freed < excess and count < #oldest do
      count = count + 1
      freed = freed + #held[count]
    end
    redis.call('HDEL', key, unpack(oldest, 1, count))
    redis.call('ZREMRANGEBYRANK', index, 0, count - 1)
    redis.call('HINCRBY', head, key, 0 - freed)
    excess = excess - freed
  end
end

local operations = {}

function operations.drop(key, index)
  redis.call('UNLINK', key, index)
  redis.call('HDEL', head, key)
end

function operations.delete(key, index, first, last)
  if redis.call('EXISTS', index) == 0 then
    return in_chunks('HDEL', key, ARGV, first, last)
  end
  for at = first, last do
    redis.call('HINCRBY', head, key, 0 - redis.call('HSTRLEN', key, ARGV[at]))
    redis.call('HDEL', key, ARGV[at])
    redis.call('ZREM', index, ARGV[at])
  end
end

function operations.put(key, index, first, last, cap)
  if cap == 0 then
    return in_chunks('HSET', key, ARGV, first, last)
  end
  local turn = tostring((redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2] or 0) + 1)
  local fields, ranks, count, length = {}, {}, 0, 0
  for at = first, last, 2 do
    count, length = count + 1, length + #ARGV[at + 1]
    fields[count], ranks[2 * count - 1], ranks[2 * count] = ARGV[at], turn, ARGV[at]
  end
  local total = redis.call('HINCRBY', head, key, length - length_of(key, fields))
  in_chunks('ZADD', index, ranks, 1, 2 * count)
  in_chunks('HSET', key, ARGV, first, last)
  make_room(key, index, total - cap)
end

function operations.add(key, _, first, last)
  for at = first, last, 2 do
    redis.call('HINCRBY', key, ARGV[at], ARGV[at + 1])
  end
end

function operations.at_least(key, _, first, last)
  for at = first, last, 2 do
    local held = redis.call('HGET', key, ARGV[at])
    if not held or tonumber(held) < tonumber(ARGV[at + 1]) then
      redis.call('HSET', key, ARGV[at], ARGV[at + 1])
    end
  end
end

local at = 4
for key = 2, #KEYS, 2 do
  local last = at + 2 + tonumber(ARGV[at + 2])
  operations[ARGV[at]](KEYS[key], KEYS[key + 1], at + 3, last, tonumber(ARGV[at + 1]))
  at = last + 1
end
redis.call('HSET', head, 'revision', ARGV[2], 'state', ARGV[3])
return 1
