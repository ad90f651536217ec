// Kernels that the host supplies for a program's custom calls.

#ifndef MESHFUSE_RUNTIME_CUSTOMKERNEL_H
#define MESHFUSE_RUNTIME_CUSTOMKERNEL_H

#include "meshfuse/Layout/Sharding.h"

#include <functional>
#include <map>

namespace meshfuse {

/// One device's part of a custom call.
struct CustomCall {
  struct Shard {
    /// Dense, in the device's memory.
    void *data = nullptr;
    ElementType type = ElementType::F32;
    /// Where the shard lies in the whole tensor. May be empty.
    Box box;
  };

  DeviceId device = 0;
  std::string_view config;
  std::vector<Shard> inputs;
  std::vector<Shard> outputs;
  /// On CUDA, the CUstream to enqueue work on; the device's context is current.
  void *stream = nullptr;
};

/// May be called for several devices at once. It must not throw, or run an executor. An error ends
/// the run on every device.
using CustomKernel = std::function<Status(const CustomCall &)>;

/// By the name that programs call them by.
using CustomKernels = std::map<std::string, CustomKernel, std::less<>>;

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_CUSTOMKERNEL_H
