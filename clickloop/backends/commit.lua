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

local function in_chunks(command, key, first, last)
  for from = first, last, 4000 do
    redis.call(command, key, unpack(ARGV, from, math.min(from + 3999, last)))
  end
end

-- The head holds the total length of each capped table's values.
local function remove_capped(key, index, field)
  local freed = redis.call('HSTRLEN', key, field)
  redis.call('HDEL', key, field)
  redis.call('ZREM', index, field)
  return redis.call('HINCRBY', head, key, 0 - freed)
end

local operations = {}

function operations.drop(key, index)
  redis.call('UNLINK', key, index)
  redis.call('HDEL', head, key)
end

function operations.delete(key, index, first, last)
  if redis.call('EXISTS', index) == 0 then
    return in_chunks('HDEL', key, first, last)
  end
  for at = first, last do
    remove_capped(key, index, ARGV[at])
  end
end

function operations.put(key, index, first, last, cap)
  if cap == 0 then
    return in_chunks('HSET', key, first, last)
  end
  local turn = (redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2] or 0) + 1
  local grown = 0
  for at = first, last, 2 do
    grown = grown + #ARGV[at + 1] - redis.call('HSTRLEN', key, ARGV[at])
    redis.call('ZADD', index, turn, ARGV[at])
  end
  in_chunks('HSET', key, first, last)
  local total = redis.call('HINCRBY', head, key, grown)
  while total > cap do
    total = remove_capped(key, index, redis.call('ZRANGE', index, 0, 0)[1])
  end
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
