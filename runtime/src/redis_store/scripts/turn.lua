-- Says whether a transaction may go ahead. If so, and it names a time, it has the turn for that long.
local ticket, milliseconds = arg(), arg()
if precedence(ticket) then return 0 end
if milliseconds ~= '0' then redis.call('SET', turn, ticket, 'PX', milliseconds) end
return 1
