// What each device did, and when.

#ifndef MESHFUSE_RUNTIME_TRACE_H
#define MESHFUSE_RUNTIME_TRACE_H

#include "meshfuse/Layout/Mesh.h"

namespace meshfuse {

struct TraceEvent {
  enum class Kind : uint8_t { Compute, Communication };

  std::string name;
  std::string location;
  DeviceId device = 0;
  Kind kind = Kind::Compute;
  /// In microseconds, from the start of the run.
  double start = 0;
  double duration = 0;
};

using Trace = std::vector<TraceEvent>;

/// Chrome's trace JSON, which Perfetto opens: a process for each device, a thread for each kind.
std::string toChromeTrace(const Trace &trace);

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_TRACE_H
