-- What every script starts with. Arguments are read in order, and a list ends with an empty one.
local at = 0

local function arg()
  at = at + 1
  return ARGV[at]
end

-- For `for ... in`: the first argument of a list's next item.
local function item()
  local first = arg()
  if first ~= '' then return first end
end

local prefix = arg()
local meta, remnants, turn = prefix .. 'meta', prefix .. 'remnants', prefix .. 'turn'

-- Runs the command of this name. Its key, the number of its other arguments and those come next.
local function command(name)
  local key, count = prefix .. arg(), tonumber(arg())
  at = at + count
  return redis.call(name, key, unpack(ARGV, at - count + 1, at))
end

-- Whether each of a list of reads still gives what follows it. Empty text stands for nothing.
local function unchanged()
  for name in item do
    local found = command(name)
    if #found ~= tonumber(arg()) then return false end
    for index = 1, #found do
      if (found[index] or '') ~= arg() then return false end
    end
  end
  return true
end

-- A ticket is the time at which a transaction began, and its node. Gives whether `ticket` must
-- wait for one that has the turn, and whether it has the turn itself.
local function precedence(ticket)
  local holder = redis.call('GET', turn)
  if not holder or holder == ticket then return false, holder == ticket end
  return struct.unpack('>I8', holder) <= struct.unpack('>I8', ticket), false
end
