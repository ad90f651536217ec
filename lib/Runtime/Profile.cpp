// Sums a trace, and prints the sums.

#include "meshfuse/Runtime/Profile.h"

#include "meshfuse/Support/Text.h"

#include <algorithm>
#include <iomanip>
#include <utility>

namespace meshfuse {
namespace {

using Cause = TraceStall::Cause;

constexpr double kSecondsPerMicrosecond = 1e-6;

/// The device that comes last to a communication waits for nobody, so its time is the transfer's.
/// This compares no two devices' clocks.
void findCauses(Trace &trace) {
  std::map<int64_t, double> shortest;
  for (const TraceEvent &event : trace) {
    double &duration = shortest.try_emplace(event.position, event.duration).first->second;
    duration = std::min(duration, event.duration);
  }
  for (TraceEvent &event : trace)
    for (TraceStall stall : std::exchange(event.stalls, {})) {
      if (stall.cause != Cause::Unknown) {
        event.stalls.push_back(stall);
        continue;
      }
      double blocked =
          std::clamp(event.end() - shortest[event.position] - stall.start, 0.0, stall.duration);
      if (blocked > 0)
        event.stalls.push_back({Cause::Blocked, stall.start, blocked});
      if (blocked < stall.duration)
        event.stalls.push_back({Cause::Moving, stall.start + blocked, stall.duration - blocked});
    }
}

double secondsOf(const Trace &trace) {
  if (trace.empty())
    return 0;
  double first = trace[0].start;
  double last = first;
  auto include = [&](const auto &span) {
    first = std::min(first, span.start);
    last = std::max(last, span.start + span.duration);
  };
  for (const TraceEvent &event : trace) {
    include(event);
    std::ranges::for_each(event.stalls, include);
  }
  return (last - first) * kSecondsPerMicrosecond;
}

/// One device's busy seconds.
struct Sums {
  struct Passes {
    double forward = 0;
    double backward = 0;
  };

  void add(const TraceEvent &event) {
    for (const TraceStall &stall : event.stalls)
      moving += stall.cause == Cause::Moving ? stall.duration * kSecondsPerMicrosecond : 0;
    if (event.kind != TraceEvent::Kind::Compute)
      return;
    double seconds = event.duration * kSecondsPerMicrosecond;
    if (!event.task)
      outsideTasks += seconds;
    else if (event.task->pass == TraceTask::Pass::Forward)
      stages[event.task->stage].forward += seconds;
    else
      stages[event.task->stage].backward += seconds;
  }

  std::map<int64_t, Passes> stages;
  double moving = 0;
  double outsideTasks = 0;
};

/// The mean of `devices`. With a `stage`, the passes of the others count as `other`.
TimeShares meanOf(const std::map<DeviceId, Sums> &sums, std::span<const DeviceId> devices,
                  std::optional<int64_t> stage, double step) {
  TimeShares mean;
  double weight = 1.0 / static_cast<double>(devices.size());
  for (DeviceId device : devices) {
    const Sums &own = sums.at(device);
    mean.communication += weight * own.moving;
    mean.other += weight * own.outsideTasks;
    for (auto [number, passes] : own.stages) {
      bool counts = !stage || number == *stage;
      (counts ? mean.forward : mean.other) += weight * passes.forward;
      (counts ? mean.backward : mean.other) += weight * passes.backward;
    }
  }
  mean.idle = std::max(0.0, step - mean.forward - mean.backward - mean.communication - mean.other);
  return mean;
}

void printRow(std::ostream &out, const std::string &stages, const std::string &devices,
              const TimeShares &shares, int64_t peakBytes) {
  out << '\n'
      << std::left << std::setw(6) << stages << ' ' << std::setw(8) << devices << std::right;
  for (double seconds :
       {shares.forward, shares.backward, shares.communication, shares.other, shares.idle})
    out << ' ' << std::setprecision(3) << std::setw(10) << seconds * 1e3;
  out << ' ' << std::setprecision(1) << std::setw(10) << static_cast<double>(peakBytes) / (1 << 20);
}

} // namespace

Profile makeProfile(Trace trace, const std::map<DeviceId, int64_t> &peakBytes) {
  findCauses(trace);
  std::map<DeviceId, Sums> sums;
  for (const TraceEvent &event : trace)
    sums[event.device].add(event);
  bool hasTasks = std::ranges::any_of(sums, [](auto &own) { return !own.second.stages.empty(); });

  Profile profile{.stepSeconds = secondsOf(trace), .trace = std::move(trace)};
  std::map<int64_t, StageProfile> stages;
  double idle = 0;
  for (auto &[device, own] : sums) {
    if (!hasTasks)
      own.stages.try_emplace(0);
    DeviceProfile &row = profile.devices.emplace_back(device);
    row.seconds = meanOf(sums, {&device, 1}, std::nullopt, profile.stepSeconds);
    row.peakBytes = peakBytes.contains(device) ? peakBytes.at(device) : 0;
    idle += row.seconds.idle;
    for (const auto &[number, passes] : own.stages) {
      row.stages.push_back(number);
      StageProfile &stage = stages.try_emplace(number, number).first->second;
      stage.devices.push_back(device);
      stage.peakBytes = std::max(stage.peakBytes, row.peakBytes);
    }
  }
  for (auto &[number, stage] : stages) {
    stage.seconds = meanOf(sums, stage.devices, number, profile.stepSeconds);
    profile.stages.push_back(std::move(stage));
  }
  if (profile.stepSeconds > 0)
    profile.bubbleFraction = idle / (profile.stepSeconds * static_cast<double>(sums.size()));
  return profile;
}

std::string toString(const Profile &profile) {
  auto out = withPlainNumbers(std::ostringstream());
  out << std::fixed << std::setprecision(3) << "step " << profile.stepSeconds * 1e3
      << " ms, bubble " << std::setprecision(1) << profile.bubbleFraction * 100 << "%\n"
      << "stage  devices ";
  for (const char *title : {"forward", "backward", "comm.", "other", "idle (ms)", "peak MiB"})
    out << ' ' << std::setw(10) << title;
  for (const StageProfile &stage : profile.stages) {
    std::vector<int64_t> devices(stage.devices.begin(), stage.devices.end());
    printRow(out, concat(stage.stage), describeRanges(devices), stage.seconds, stage.peakBytes);
  }
  // Where stages share a device, their rows do not show what it did.
  for (const DeviceProfile &device : profile.devices)
    if (device.stages.size() != 1)
      printRow(out, device.stages.empty() ? "none" : describeRanges(device.stages),
               concat(device.device), device.seconds, device.peakBytes);
  return out.str();
}

} // namespace meshfuse
