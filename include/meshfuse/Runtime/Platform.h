// The devices of one target, and the transport between them.

#ifndef MESHFUSE_RUNTIME_PLATFORM_H
#define MESHFUSE_RUNTIME_PLATFORM_H

#include "meshfuse/Executable/Executable.h"

#include <chrono>
#include <functional>

namespace meshfuse {

class ProcessGroup;

namespace runtime {
class Backend;
class MemoryLedger;
} // namespace runtime

struct PlatformOptions {
  /// How long a device may wait for others before the run fails.
  std::chrono::duration<double> timeout = std::chrono::seconds(300);
  /// CPU: the threads that share each kernel. 0 divides the cores among a program's devices.
  int threadsPerDevice = 0;
  /// CUDA: logical device `i` is on GPU `gpus[i % gpus.size()]`, so `{0}` puts every device on one
  /// card. If this is empty, device `i` is GPU `i`; under MPI each host counts its own.
  std::vector<int> gpus;
  /// CUDA: whether a run whose buffers have been seen before is replayed as a CUDA graph.
  bool graphs = true;
  /// The processes that share the devices. If this is null, this process drives them all.
  std::shared_ptr<ProcessGroup> processes;
  /// Whether `processes` may be null although mpirun started several.
  bool alone = false;
  /// CPU: called by the first device of a run that fails. The run returns only when every kernel
  /// has, so this is where a host that cannot wait for that ends the process.
  std::function<void(const Error &)> onFailure;
};

/// A handle, cheap to copy and safe to use from several threads. Arrays and executors keep their
/// platform alive, and work only with others of the same platform. A device starts at first use.
class Platform {
public:
  static Expected<Platform> create(Target target, PlatformOptions options = {});

  Target target() const;
  const PlatformOptions &options() const;
  /// Whether this process drives `device`.
  bool isLocal(DeviceId device) const;
  /// CUDA: the number of the GPU that `device` is on, in its own process. None on CPUs.
  std::optional<int> gpuOf(DeviceId device) const;

  /// The bytes that arrays and executors hold on `device` now, or on all local devices. Wrapped
  /// memory and the workspaces of libraries and transports are not counted.
  int64_t allocatedBytes(DeviceId device) const;
  int64_t allocatedBytes() const;

  /// CUDA: orders all later runs, binding and copies on `device` after the work that is now in
  /// `stream`, a CUstream of its GPU's primary context. Does not block on that work. Since those
  /// calls return when they are complete, what the host enqueues afterwards follows them.
  Status waitForStream(DeviceId device, void *stream) const;

  /// For the runtime's own use.
  runtime::Backend &backend() const;
  runtime::MemoryLedger &ledger() const;

  bool operator==(const Platform &) const = default;

private:
  struct State;
  explicit Platform(std::shared_ptr<State> state) : state(std::move(state)) {}

  std::shared_ptr<State> state;
};

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_PLATFORM_H
