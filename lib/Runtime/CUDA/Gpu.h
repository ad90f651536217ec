// One GPU's context and streams, and the driver's objects that live in that context.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_GPU_H
#define MESHFUSE_LIB_RUNTIME_CUDA_GPU_H

#include "CUDA/Driver.h"

#include <array>
#include <functional>
#include <memory>
#include <type_traits>

namespace meshfuse::runtime::cuda {

/// A handle of the driver or of a library, destroyed with its GPU's context current.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

inline CUdeviceptr toDevicePointer(const void *pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline void *toPointer(CUdeviceptr address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

/// Uses the primary context, so that memory can be shared with other libraries in the process.
/// Methods need that context current, unless they say otherwise. It outlives what it returns.
class Gpu {
public:
  /// Makes a GPU's context current until it ends, and then restores the thread's own.
  class Scope {
  public:
    explicit Scope(const Gpu &gpu);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
    bool pushed;
  };

  /// Needs no context.
  static Expected<std::unique_ptr<Gpu>> open(const Driver &driver, int ordinal);

  /// Takes `handle`, which `destroy` will be called on.
  template <typename Handle, typename Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return Owned<Handle>(handle, [this, destroy](Handle owned) {
      Scope scope(*this);
      destroy(owned);
    });
  }

  /// Checks that code for `arch`, such as "sm_80", runs here. Needs no context.
  Status checkArchitecture(const std::string &arch) const;
  /// Checks that `bytes` are free.
  Status checkRoom(int64_t bytes) const;
  /// Null for no bytes.
  Expected<Owned<void *>> allocate(int64_t bytes) const;
  Expected<Owned<CUevent>> createEvent(unsigned flags = CU_EVENT_DISABLE_TIMING) const;
  Expected<Owned<CUmodule>> loadModule(const std::string &ptx) const;
  /// Also loads the function, which the driver may otherwise put off until its first launch.
  Expected<CUfunction> findFunction(CUmodule module, const std::string &symbol) const;

  /// Makes the later work of `stream` wait for the latest record of `event`.
  Status wait(CUstream stream, CUevent event) const;
  Status record(CUevent event, CUstream stream) const;
  Status synchronize(CUstream stream) const;

  /// "GPU 0 (NVIDIA H100)".
  const std::string &name() const { return description; }
  CUstream computeStream() const { return compute.get(); }
  CUstream communicationStream() const { return communication.get(); }
  /// For copies to and from the host.
  CUstream hostStream() const { return host.get(); }

  const Driver &driver;

private:
  explicit Gpu(const Driver &driver) : driver(driver) {}
  Status describe(CUdevice device, int ordinal);
  Expected<Owned<CUstream>> createStream(int priority) const;

  std::string description;
  /// 90 for sm_90.
  int capability = 0;
  Owned<CUcontext> context;
  Owned<CUstream> compute;
  Owned<CUstream> communication;
  Owned<CUstream> host;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_GPU_H
