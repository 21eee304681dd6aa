-- For wrk. Arguments: a file with one body a line; the number of connections; and in milliseconds,
-- how long each waits at first, and its mean pause between requests.
local requests, turn, unstarted, wait, pause = {}, 0, 0, 0, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
  unstarted, wait, pause = tonumber(args[2]), tonumber(args[3]), tonumber(args[4])
end

-- Exponential pauses over many connections come close to independent arrivals.
function delay()
  unstarted = unstarted - 1
  return (unstarted >= 0 and wait or 0) + math.floor(0.5 - pause * math.log(1 - math.random()))
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
