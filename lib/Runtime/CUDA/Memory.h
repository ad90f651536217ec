// Addresses that are planned at load and resolved in each run.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_MEMORY_H
#define MESHFUSE_LIB_RUNTIME_CUDA_MEMORY_H

#include "Backend.h"
#include "CUDA/Gpu.h"

namespace meshfuse::runtime::cuda {

/// A byte of a local device's memory, or of its lane's staging memory.
struct Address {
  static constexpr int32_t kStaging = -2;

  /// Which of the run's DeviceMemories.
  size_t slot = 0;
  /// As in a MemoryRange, or kStaging.
  int32_t tensor = kStaging;
  int64_t offset = 0;

  Address operator+(int64_t bytes) const { return {slot, tensor, offset + bytes}; }
};

/// The memory of one run. Every base address in it is aligned to 16 bytes.
struct RunMemory {
  std::span<const DeviceMemory> devices;
  void *staging = nullptr;

  void *operator[](const Address &address) const {
    if (address.tensor == Address::kStaging)
      return static_cast<std::byte *>(staging) + address.offset;
    return devices[address.slot].address({address.tensor, address.offset, 1});
  }
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_MEMORY_H
