-- Sends the NUL-separated requests of a file in turn, each time with a new id.
-- Checks the status and the size of every answer, and that it holds the expected bytes.
local threads = {}
function setup(thread) table.insert(threads, thread) end
function init(args)
  local file = assert(io.open(args[1], "rb"))
  heads, tails = {}, {}
  for bytes in file:read("*a"):gmatch("%Z+") do
    local from, to = bytes:find('"id":' .. args[2], 1, true)
    table.insert(heads, bytes:sub(1, from - 1) .. '"id":')
    table.insert(tails, bytes:sub(to + 1))
  end
  id, needle, least, good, bad = tonumber(args[2]), args[3], tonumber(args[4]), 0, 0
end
function request()
  id = id + 1
  local turn = id % #heads + 1
  return heads[turn] .. id .. tails[turn]
end
function response(status, _, body)
  if status == 200 and #body >= least and body:find(needle, 1, true) then good = good + 1
  else bad = bad + 1 end
end
function done(summary)
  local e, thread = summary.errors, threads[1]
  print(thread:get("good"), thread:get("bad") + e.connect + e.read + e.write + e.timeout, summary.duration)
end
