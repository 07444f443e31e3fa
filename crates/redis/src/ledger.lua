-- Bounds the bytes that one kind of key takes, for the script that follows this.
--
-- KEYS[1] is the key in hand, and ARGV[1] the bytes that its kind may take. `kind` is set above.
-- The hash `sizes` has "SIZE OWNER" for each key, and their `total`. Keys that may be dropped early
-- are also in a sorted set of their owner's, by when they were last used.
local key, share = KEYS[1], tonumber(ARGV[1])
local sizes = string.match(key, '^[^:]*:[^:]*:') .. 'held:' .. kind
local owners = sizes .. ':owners'
-- What Redis takes for a key and its entries here, beside the text.
local OVERHEAD = 512
-- A key that nobody attends to has a rank below zero. The newest may be about to be used.
local UNATTENDED, NEWEST_KEPT = 2 ^ 43, 64

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function entry(name)
  local size, owner = string.match(redis.call('HGET', sizes, name) or '0 ', '^(%d+) (.*)$')
  return tonumber(size), owner
end

local function spare_of(owner) return sizes .. ':spare:' .. owner end

-- Keeps `name` for as long as the key in hand.
local function outlast(name)
  local life = redis.call('PTTL', key)
  if life > 0 and redis.call('PTTL', name) < life then redis.call('PEXPIRE', name, life) end
end

local function count(name, size, new_owner)
  local old, owner = entry(name)
  if old == size then return end
  owner = old == 0 and new_owner or owner
  if size == 0 then
    redis.call('HDEL', sizes, name)
    redis.call('ZREM', spare_of(owner), name)
  else
    redis.call('HSET', sizes, name, string.format('%d %s', size, owner))
  end
  redis.call('HINCRBY', sizes, 'total', size - old)
  if tonumber(redis.call('ZINCRBY', owners, size - old, owner)) <= 0 then
    redis.call('ZREM', owners, owner)
  end
  outlast(sizes)
  outlast(owners)
end

-- Changes the size of the key in hand, if it has been counted.
local function grow(bytes)
  local old = entry(key)
  if old > 0 then count(key, math.max(OVERHEAD, old + bytes)) end
end

-- Lets the key in hand be dropped early, as the last of its owner's.
local function offer(is_attended)
  local size, owner = entry(key)
  if size == 0 then return end
  redis.call('ZADD', spare_of(owner), now() - (is_attended and 0 or UNATTENDED), key)
  outlast(spare_of(owner))
  outlast(sizes)
  outlast(owners)
end

-- Redis does not say when a key expires, so some are looked at each time.
local function forget_expired(how_many)
  for _, name in ipairs(redis.call('HRANDFIELD', sizes, how_many)) do
    if name ~= 'total' and redis.call('EXISTS', name) == 0 then count(name, 0) end
  end
end

-- The next key to drop: of the owner who holds most, and the unattended before the rest.
local function victim()
  for _, owner in ipairs(redis.call('ZREVRANGE', owners, 0, 7)) do
    local spare = spare_of(owner)
    local first = redis.call('ZRANGE', spare, 0, 0)[1]
    if redis.call('ZCOUNT', spare, '-inf', 0) <= NEWEST_KEPT then
      first = redis.call('ZRANGEBYSCORE', spare, 0, '+inf', 'LIMIT', 0, 1)[1] or first
    end
    if first then return first, spare end
  end
end

-- Drops keys until `bytes` more fit, and says whether they do. If they are for an `owner` whose keys
-- cannot all be dropped, it must leave the others a third of what it holds.
local function make_room(bytes, owner)
  local function fits()
    local held = owner and owner ~= '' and bytes + (redis.call('ZSCORE', owners, owner) or 0) or 0
    return (redis.call('HGET', sizes, 'total') or 0) + bytes + held / 3 <= share
  end
  if bytes <= 0 then return true end
  if bytes > share then return false end
  forget_expired(fits() and 3 or 32)
  while not fits() do
    local name, spare = victim()
    if not name then return false end
    redis.call('DEL', name)
    redis.call('ZREM', spare, name)
    count(name, 0)
  end
  return true
end

local FULL = redis.error_reply('FULL its share of the budget is used')
