-- wrk's script. Arguments: the method, the body, and how many users call in turn. CALLER in the path is the caller's id.
local requests, turn = {}, 0

function init(args)
  for user = 2, tonumber(args[3]) do
    local id = string.format("%032d", user)
    wrk.headers["x-user-id"] = id
    requests[#requests + 1] = wrk.format(args[1], (wrk.path:gsub("CALLER", id)), nil, args[2] ~= "" and args[2] or nil)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end
