// Runs with a trace, and brings the traces of all processes together.

#include "meshfuse/Runtime/Profile.h"

#include "Tasks.h"
#include "meshfuse/Executable/Report.h"
#include "meshfuse/Runtime/MpiGroup.h"

#include <iomanip>

namespace meshfuse {
namespace {

/// Leaves out the tasks, which every process knows from the positions.
std::string pack(const Trace &trace) {
  auto out = withPlainNumbers(std::ostringstream());
  out << std::setprecision(std::numeric_limits<double>::max_digits10);
  for (const TraceEvent &event : trace) {
    out << std::quoted(event.name) << std::quoted(event.location) << event.device << ' '
        << static_cast<int>(event.kind) << ' ' << event.start << ' ' << event.duration << ' '
        << event.position << ' ' << event.stalls.size() << ' ';
    for (const TraceStall &stall : event.stalls)
      out << static_cast<int>(stall.cause) << ' ' << stall.start << ' ' << stall.duration << ' ';
  }
  return out.str();
}

template <typename Enum>
Enum readEnum(std::istream &in) {
  int value = 0;
  in >> value;
  return static_cast<Enum>(value);
}

void unpack(const std::string &message, Trace &trace) {
  auto in = withPlainNumbers(std::istringstream(message));
  for (std::string name; in >> std::quoted(name);) {
    TraceEvent &event = trace.emplace_back(name);
    in >> std::quoted(event.location) >> event.device;
    event.kind = readEnum<TraceEvent::Kind>(in);
    size_t stalls = 0;
    in >> event.start >> event.duration >> event.position >> stalls;
    event.stalls.resize(stalls);
    for (TraceStall &stall : event.stalls) {
      stall.cause = readEnum<TraceStall::Cause>(in);
      in >> stall.start >> stall.duration;
    }
  }
}

} // namespace

Expected<ProfiledRun> runWithProfile(Executor &executor, std::span<const Array> inputs,
                                     const RunOptions &options) {
  std::map<DeviceId, int64_t> peakBytes;
  for (const DeviceReport &report : makeReport(executor.executable()).devices)
    peakBytes[report.device] = report.memory.peak();
  MpiGroup *group = MpiGroup::of(executor.platform().options());
  // Each process counts from its own start, so they start together.
  if (group)
    MF_TRY(group->allGather("", "starting a profiled run"));

  Trace trace;
  RunOptions traced = options;
  traced.trace = &trace;
  MF_ASSIGN(std::vector<Array> results, executor.run(inputs, traced));
  if (options.trace)
    options.trace->insert(options.trace->end(), trace.begin(), trace.end());
  if (group) {
    MF_ASSIGN(auto messages, group->allGather(pack(trace), "gathering a profile"));
    trace.clear();
    for (const std::string &message : messages)
      unpack(message, trace);
    runtime::labelTasks(executor.executable(), trace);
  }
  return ProfiledRun{std::move(results), makeProfile(std::move(trace), peakBytes)};
}

} // namespace meshfuse
