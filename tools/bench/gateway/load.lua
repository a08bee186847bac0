-- wrk's script. Arguments: which tokens to send in turn, and whether each request is from a new address.
local heads, turn, new_addresses = {}, 0, false

function init(args)
  for token in io.lines(args[1] .. ".tokens") do
    wrk.headers.Authorization = "Bearer " .. token
    heads[#heads + 1] = wrk.format()
  end
  new_addresses = args[2] == "true"
  math.randomseed(os.time())
end

function request()
  turn = turn % #heads + 1
  if not new_addresses then
    return heads[turn]
  end
  local byte = math.random
  local address = string.format("%d.%d.%d.%d", byte(1, 126), byte(0, 255), byte(0, 255), byte(0, 255))
  return heads[turn]:sub(1, -3) .. "X-Forwarded-For: " .. address .. "\r\n\r\n"
end

function done(summary)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format('{"requests": %.0f, "bytes": %.0f, "errors": %d}', summary.requests, summary.bytes, errors))
end
