// What the runtime needs from a kind of device. The executor checks arguments, owns tensors and
// arenas, and flattens programs; a backend moves bytes, launches kernels and communicates.

#ifndef MESHFUSE_LIB_RUNTIME_BACKEND_H
#define MESHFUSE_LIB_RUNTIME_BACKEND_H

#include "meshfuse/Executable/Flatten.h"
#include "meshfuse/Runtime/CustomKernel.h"
#include "meshfuse/Runtime/Platform.h"
#include "meshfuse/Runtime/Trace.h"

namespace meshfuse::runtime {

/// One local device's steps.
struct DeviceProgram {
  DeviceId device = 0;
  FlatProgram program;
};

/// One local device's memory during a run.
struct DeviceMemory {
  /// The same in every run of the main program.
  void *arena = nullptr;
  /// The device's shard of each of `Executable::tensors`. Null if it is empty or the program does
  /// not use it.
  std::vector<void *> tensors;

  void *address(const MemoryRange &range) const {
    void *base = range.inArena() ? arena : tensors[range.tensor];
    return range.bytes == 0 ? nullptr : static_cast<std::byte *>(base) + range.offset;
  }
};

/// A program on all of its local devices. It is never run by two threads at once, but other
/// programs of the same backend may be.
class LoadedProgram {
public:
  virtual ~LoadedProgram() = default;

  /// Returns once no device touches `memory` any more, whether or not the run succeeded. `memory`
  /// is in the order of the DevicePrograms. Adds an event for each step to `trace`, unless it is
  /// null.
  virtual Status run(std::span<const DeviceMemory> memory, Trace *trace) = 0;
  /// What the transport brought to each device from others in the latest run, in the same order.
  virtual std::vector<int64_t> receivedBytes() const = 0;
};

/// An executable's code on the local devices. It outlives the programs that it prepares.
class LoadedCode {
public:
  virtual ~LoadedCode() = default;

  /// Does all that can be done before a run, such as planning messages and allocating workspaces.
  /// `devices` are the executable's local devices, ascending, including those without steps.
  virtual Expected<std::unique_ptr<LoadedProgram>> prepare(std::vector<DeviceProgram> devices) = 0;
};

/// The devices and the transport of a Platform. It outlives all that it returns, and its methods
/// are called from any thread, several at once. Sizes are never zero.
class Backend {
public:
  virtual ~Backend() = default;

  /// Whether this process drives `device`, were it to exist.
  virtual bool isLocal(DeviceId device) const = 0;
  virtual std::optional<int> gpuOf(DeviceId device) const { return std::nullopt; }
  /// Whether the host can read and write device memory through plain pointers.
  virtual bool sharesHostMemory() const = 0;

  /// Checks that these local devices exist, and are large enough to hold this many bytes (which may
  /// be zero) each, all at once.
  virtual Status checkCapacity(const std::map<DeviceId, int64_t> &bytes) = 0;
  /// Aligned to kScratchAlignment. Fails if the device does not exist or has no room.
  virtual Expected<void *> allocate(DeviceId device, int64_t bytes) = 0;
  virtual void release(DeviceId device, void *memory, int64_t bytes) = 0;
  /// These return when the copy is complete.
  virtual Status upload(DeviceId device, void *target, const void *source, int64_t bytes) = 0;
  virtual Status download(DeviceId device, void *target, const void *source, int64_t bytes) = 0;
  /// As `Platform::waitForStream`.
  virtual Status waitForStream(DeviceId device, void *stream) {
    return Error("only GPUs have streams, but the platform is of CPUs");
  }

  /// Checks the architecture, features and libraries that a verified `executable` needs, and loads
  /// its code. `customKernels` has every kernel that it calls. Both outlive the result.
  virtual Expected<std::unique_ptr<LoadedCode>> load(const Executable &executable,
                                                     const CustomKernels &customKernels) = 0;
};

Expected<std::unique_ptr<Backend>> createCpuBackend(const PlatformOptions &options);
/// Fails if the driver is missing, or if meshfuse was built without the CUDA Toolkit.
Expected<std::unique_ptr<Backend>> createCudaBackend(const PlatformOptions &options);

/// The call that `step` makes on `device`, without addresses or a stream.
CustomCall describeCustomCall(const FlatCustom &step, DeviceId device);
/// Fills in the addresses of `call`.
void bindCustomCall(CustomCall &call, const FlatCustom &step, const DeviceMemory &memory);

/// `step "all-reduce" at model.mlir:3:7`.
std::string describeStep(const Step &step);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_BACKEND_H
