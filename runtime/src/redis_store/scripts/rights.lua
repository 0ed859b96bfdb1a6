-- Gives the commands that this user may not run. One that was refused halfway through a commit
-- would leave it half written.
local key, log, topic = meta, prefix .. 'log:x', arg() .. 'all'
local refused = {}
for _, sample in ipairs({
  { 'GET', turn }, { 'SET', turn, 1 }, { 'DEL', log },
  { 'HGET', key, 1 }, { 'HMGET', key, 1 }, { 'HSCAN', key, 0 },
  { 'HSET', key, 1, 1 }, { 'HDEL', key, 1 }, { 'HINCRBY', key, 1, 1 },
  { 'ZRANGEBYLEX', key, '-', '+' }, { 'ZADD', key, 0, 1 }, { 'ZREM', key, 1 },
  { 'XRANGE', log, '-', '+' }, { 'XREVRANGE', log, '+', '-' },
  { 'XADD', log, '*', 1, 1 }, { 'XTRIM', log, 'MINID', 1 },
  { 'PUBLISH', topic, 1 }, { 'PUBSUB', 'NUMSUB', topic },
  { 'SUBSCRIBE', topic }, { 'UNSUBSCRIBE', topic }, { 'PING' }, { 'WAIT', 0, 0 },
}) do
  if not redis.acl_check_cmd(unpack(sample)) then refused[#refused + 1] = sample[1] end
end
return refused
