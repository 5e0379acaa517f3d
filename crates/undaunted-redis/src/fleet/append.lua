-- Adds a report to a fleet's log, and returns the log. It mirrors `undaunted::fleet::Log::append`.
local key, channel, report, max_size = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local log = redis.call('HMGET', key, 'folded', 'state', 'entries')
local entries = log[3] or ''
if report == '' then
  -- A new connection tests its permissions. Nobody listens to this other channel.
  redis.call('TIME')
  redis.call('PUBSUB', 'NUMSUB', channel)
  redis.call('PUBLISH', channel .. ':test', '')
elseif #entries < max_size then
  local time = redis.call('TIME')
  local members = redis.call('PUBSUB', 'NUMSUB', channel)[2]
  entries = entries .. struct.pack('>I8I8', time[1] * 1000 + math.floor(time[2] / 1000), members) .. report
end
redis.call('HSET', key, 'entries', entries)
redis.call('EXPIRE', key, 60)
return {tonumber(log[1] or 0), log[2] or '', entries}
