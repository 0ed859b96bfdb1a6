-- Reads, all at one moment. Gives the last id and the clock, and unless an earlier read has
-- changed, each command's reply and each channel's runs.
local header = redis.call('HMGET', meta, 'last', 'clock')
if not unchanged() then return { header, false, false } end

local replies = {}
for name in item do
  replies[#replies + 1] = command(name)
end

-- The run that holds `offset`, and its neighbours until so many messages or bytes are covered.
-- Each is given as its anchor and its messages.
local function runs(channel, offset, messages, bytes, is_backward)
  local log, found = prefix .. 'log:' .. channel, {}
  local remnant = redis.call('HGET', remnants, channel .. '\0')
  if remnant and (is_backward or struct.unpack('>I8', remnant) >= offset) then
    found = { remnant:sub(9, 32), remnant:sub(33) }
  end
  local entries = redis.call('XRANGE', log, string.format('%d', offset), '+', 'COUNT', 1)
  while #entries > 0 do
    local id, size, wanted
    for _, entry in ipairs(entries) do
      local anchor, packed = entry[2][1], entry[2][2]
      found[#found + 1], found[#found + 2] = anchor, packed
      id, size = entry[1], #packed
      bytes = bytes - size
      if is_backward then
        wanted = messages - (offset - struct.unpack('>I8', anchor))
      else
        wanted = messages - (tonumber(id:sub(1, -3)) + 1 - offset)
      end
      if wanted <= 0 or bytes < 0 then return found end
    end
    local count = math.min(wanted, math.floor(bytes / size) + 1, 64)
    local name, last = 'XRANGE', '+'
    if is_backward then name, last = 'XREVRANGE', '-' end
    entries = redis.call(name, log, '(' .. id, last, 'COUNT', count)
  end
  return found
end

local logs = {}
for channel in item do
  local offset, messages, bytes, backward = struct.unpack('>I8I8I8B', arg())
  logs[#logs + 1] = runs(channel, offset, messages, bytes, backward == 1)
end
return { header, replies, logs }
