#!lua flags=no-writes
-- Store.get. A script rather than MULTI, which a full server refuses even for reads.
--
-- KEYS: the tables. ARGV: for each, how many fields are wanted, and those.
local tables, at = {}, 1
for index, key in ipairs(KEYS) do
  local values, last = {}, at + tonumber(ARGV[at])
  for from = at + 1, last, 4000 do
    local chunk = redis.call('HMGET', key, unpack(ARGV, from, math.min(from + 3999, last)))
    for place = 1, #chunk do
      values[from - at - 1 + place] = chunk[place]
    end
  end
  tables[index], at = values, last + 1
end
return tables
