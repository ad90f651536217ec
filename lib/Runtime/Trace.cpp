#include "meshfuse/Runtime/Trace.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace meshfuse {
namespace {

using nlohmann::json;

/// Viewers drop events that partly overlap on one thread, so communications that are in flight
/// together each take a lane of their own. Lane 0 computes.
class Lanes {
public:
  /// Events must come in the order of their starts.
  size_t place(const TraceEvent &event) {
    if (event.kind == TraceEvent::Kind::Compute)
      return 0;
    auto lane = std::ranges::find_if(busyUntil, [&](double end) { return end <= event.start; });
    if (lane == busyUntil.end())
      lane = busyUntil.emplace(lane);
    *lane = event.start + event.duration;
    return lane - busyUntil.begin() + 1;
  }

  size_t count() const { return busyUntil.size() + 1; }

private:
  std::vector<double> busyUntil;
};

json label(const char *what, DeviceId device, size_t lane, const std::string &name) {
  return {{"ph", "M"}, {"name", what}, {"pid", device}, {"tid", lane}, {"args", {{"name", name}}}};
}

} // namespace

std::string toChromeTrace(const Trace &trace) {
  Trace sorted = trace;
  std::ranges::sort(sorted, {}, &TraceEvent::start);
  std::map<DeviceId, Lanes> lanes;
  json events = json::array();
  for (const TraceEvent &event : sorted)
    events.push_back(
        {{"ph", "X"},
         {"name", event.name},
         {"cat", event.kind == TraceEvent::Kind::Compute ? "compute" : "communication"},
         {"pid", event.device},
         {"tid", lanes[event.device].place(event)},
         {"ts", event.start},
         {"dur", event.duration},
         {"args", {{"location", event.location}}}});
  for (const auto &[device, used] : lanes) {
    events.push_back(label("process_name", device, 0, concat("device ", device)));
    for (size_t lane = 0; lane < used.count(); ++lane)
      events.push_back(label("thread_name", device, lane, lane ? "communication" : "compute"));
  }
  // Locations hold file names, which need not be UTF-8.
  return json{{"traceEvents", std::move(events)}}.dump(-1, ' ', false,
                                                       json::error_handler_t::replace);
}

} // namespace meshfuse
