-- Posts the lines of the file args[1] round-robin, and prints a LoadResult as one line of JSON.
local requests = {}
local request_index = 0

function init(args)
  local headers = { ["Content-Type"] = "application/json" }
  for line in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, headers, line)
  end
end

function request()
  request_index = request_index % #requests + 1
  return requests[request_index]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests_per_second": %f, "error_count": %d, "median_ms": %f}\n',
    (summary.requests - errors.status) / summary.duration * 1e6,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1000))
end
