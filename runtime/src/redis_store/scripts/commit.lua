-- Checks that what a transaction was decided from still holds, and then writes it. Nothing is
-- written before the last check, since Redis undoes nothing. The records are those of `layout.rs`.
local topics, ticket, format, clock = arg(), arg(), tonumber(arg()), arg()
local base, ids, has_writes = arg(), tonumber(arg()), arg() == '1'
local now, clock_now = struct.unpack('>I8', clock), clock:sub(1, 8)
local NO_ID = string.rep('\0', 8)

local header = redis.call('HMGET', meta, 'last', 'clock', 'format')
if tonumber(header[3] or 0) > format then return { 'newer', header, {} } end
local must_wait, has_turn = precedence(ticket)
if must_wait then return { 'busy', header, {} } end
if not unchanged() then return { 'stale', header, {} } end

-- Bytes to add to what users have published. The node decides anew for one that they do not fit.
local spending, quota, charged, over = prefix .. 'spending', tonumber(arg()), {}, {}
for first in item do
  local count, sums = tonumber(first), {}
  local stored = redis.call('HMGET', spending, unpack(ARGV, at + 1, at + count))
  for index = 1, count do
    local user, sum = ARGV[at + index], ARGV[at + count + index]
    local spent, ends = 0, 0
    if stored[index] then spent, ends = struct.unpack('>I8I8', stored[index]) end
    if now < ends then
      spent = spent + struct.unpack('>I8', sum)
      if spent > quota then over[#over + 1] = user end
      sum = struct.pack('>I8I8', spent, ends)
    end
    sums[2 * index - 1], sums[2 * index] = user, sum
  end
  at = at + 2 * count
  charged[#charged + 1] = sums
end
if #over > 0 then return { 'stale', header, over } end

for _, sums in ipairs(charged) do redis.call('HSET', spending, unpack(sums)) end
for name in item do command(name) end
if has_turn then redis.call('DEL', turn) end

-- Ids have more bits than Lua's numbers, so they are handled in halves. Those of this
-- transaction's messages follow `base`: what the node proposes, or the last id if that is higher.
local high, low = struct.unpack('>I4I4', base)
local last_high, last_low = struct.unpack('>I4I4', header[1] or NO_ID)
if last_high > high or (last_high == high and last_low > low) then
  base, high, low = header[1], last_high, last_low
end
local function id(index)
  return struct.pack('>I4I4', high + math.floor((low + index) / 2 ^ 32), (low + index) % 2 ^ 32)
end
if has_writes then
  if header[2] and struct.unpack('>I8', header[2]) > now then clock = header[2] end
  redis.call('HSET', meta, 'format', format, 'last', id(ids), 'clock', clock)
end

-- A channel's record is what appends change (its head, the head's id, all bytes ever, when it was
-- touched, an id that tells it from an earlier channel of its name) and then its floor, which
-- starts with an offset and ends with the stamp of the oldest message.
local CHANNEL = '>I8c8I8I8c8c32'
local channels, UNUSED = prefix .. 'channels', string.rep('\0', 72)
local function record(field)
  return struct.unpack(CHANNEL, redis.call('HGET', channels, field) or UNUSED)
end

-- Floors only rise, so a node that is late with one does no harm.
for channel in item do
  local field, log, seen_born, new = channel .. '\0', prefix .. 'log:' .. channel, arg(), arg()
  local head, head_id, total, touched, born, old = record(field)
  local floor = struct.unpack('>I8', new)
  if born == seen_born and floor >= struct.unpack('>I8', old) then
    redis.call('HSET', channels, field, struct.pack(CHANNEL, head, head_id, total, touched, born, new))
    if floor == head then
      redis.call('DEL', log)
    else
      redis.call('XTRIM', log, 'MINID', string.format('%d', floor + 1))
    end
    local remnant = redis.call('HGET', remnants, field)
    if remnant and struct.unpack('>I8', remnant) <= floor then redis.call('HDEL', remnants, field) end
  end
end

-- Channels that must be remembered for a cursor's sake, though they have had no message.
for channel in item do
  local head, head_id, total, _, born, floor = record(channel .. '\0')
  if head == 0 then
    local touched = struct.pack(CHANNEL, head, head_id, total, now, born, floor)
    redis.call('HSET', channels, channel .. '\0', touched)
  end
end

local edition = redis.call('HGET', meta, 'edition') or NO_ID
local function announce()
  for topic in item do redis.call('PUBLISH', topics .. topic, edition .. arg()) end
end
announce()

-- Puts a webhook's cursor at `before`, unless it is behind already, and counts up to `head`.
local function fall_behind(hook, field, before, head)
  local counts, cursor = prefix .. 'counts', hook .. '\0' .. field
  local counted = redis.call('HGET', prefix .. 'counted', cursor)
  if not counted then
    redis.call('HSET', prefix .. 'backlog', cursor, before .. NO_ID .. NO_ID)
    redis.call('ZADD', prefix .. 'backlog-clear', 0, cursor)
    redis.call('HINCRBY', counts, hook .. '\0channels', 1)
    redis.call('PUBLISH', topics .. 'backlog:' .. hook, edition .. 'B')
  end
  redis.call('HSET', prefix .. 'counted', cursor, struct.pack('>I8', head))
  local more = head - struct.unpack('>I8', counted or before)
  redis.call('HINCRBY', counts, hook .. '\0messages', string.format('%d', more))
end

local anchors, marks = {}, {}
local function save_marks()
  if #marks > 0 then redis.call('HSET', prefix .. 'marks', unpack(marks)) end
  marks = {}
end

-- Adds a list of runs to a channel that has this record, and gives its new one. A run's messages
-- and marks are numbered from its anchor: the position before it, and `base`.
local function append(field, stored, log, topic)
  local head, head_id, total, _, born, floor = struct.unpack(CHANNEL, stored or UNUSED)
  if head == struct.unpack('>I8', floor) then floor = floor:sub(1, 24) .. clock_now end
  local first = struct.pack('>I8c8', head, head_id)
  for numbers in item do
    local run, count, bytes, last = struct.unpack('>I8I8I8I8', numbers)
    local before, packed = struct.pack('>I8c8', head, head_id), arg()
    local anchor = before .. base
    anchors[run + 1], head, head_id, total = before, head + count, id(last), total + bytes
    redis.call('XADD', log, string.format('%d-0', head), anchor, packed)
    for mark in item do
      marks[#marks + 1], marks[#marks + 2] = mark, arg() .. anchor
      if #marks == 2000 then save_marks() end
    end
    if topic then redis.call('PUBLISH', topic, edition .. 'A' .. anchor .. packed) end
  end
  for hook in item do fall_behind(hook, field, first, head) end
  return struct.pack(CHANNEL, head, head_id, total, now, born == NO_ID and head_id or born, floor)
end

-- A call costs more than its work, so many channels' records are read and written at once.
for first in item do
  local count, fields, names, records = tonumber(first), {}, {}, {}
  local start = at
  for index = 1, count do
    local channel = arg()
    fields[index], names[index] = channel .. '\0', topics .. 'channel:' .. channel
  end
  local stored = redis.call('HMGET', channels, unpack(fields))
  local listeners = redis.call('PUBSUB', 'NUMSUB', unpack(names))
  for index, field in ipairs(fields) do
    local log, topic = prefix .. 'log:' .. ARGV[start + index], listeners[2 * index] > 0 and names[index]
    records[2 * index - 1], records[2 * index] = field, append(field, stored[index], log, topic)
  end
  redis.call('HSET', channels, unpack(records))
end
save_marks()
announce()
return { 'done', header, { base, table.concat(anchors) } }
