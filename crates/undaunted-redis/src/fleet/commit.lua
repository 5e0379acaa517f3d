-- Carries out an `undaunted::fleet::Checkpoint`. Checkpoints may arrive in any order.
local key, channel, entry_size = KEYS[1], ARGV[1], tonumber(ARGV[2])
local folded, state, ruling, expires_ms = tonumber(ARGV[3]), ARGV[4], ARGV[5], tonumber(ARGV[6])
local log = redis.call('HMGET', key, 'folded', 'entries', 'published')
local cut = (folded - tonumber(log[1] or 0)) * entry_size
-- The log that this checkpoint came from has expired or been deleted.
if not log[2] or cut > #log[2] then
  return
end
if cut > 0 then
  redis.call('HSET', key, 'folded', ARGV[3], 'state', state, 'entries', log[2]:sub(cut + 1))
end
if ruling ~= '' and folded > tonumber(log[3] or 0) then
  local time = redis.call('TIME')
  if time[1] * 1000 + time[2] / 1000 < expires_ms then
    redis.call('HSET', key, 'published', ARGV[3])
    redis.call('PUBLISH', channel, ruling)
  end
end
