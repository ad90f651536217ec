// The memory of all the GPUs. A device address holds its allocation's number, which is never used
// again, and is not a valid host address: the host cannot follow one by mistake.

#ifndef MESHFUSE_TEST_EMULATOR_DRIVER_DEVICEMEMORY_H
#define MESHFUSE_TEST_EMULATOR_DRIVER_DEVICEMEMORY_H

#include "PTX/Launch.h"
#include "Verdict.h"

namespace meshfuse::emulator {

class DeviceMemory {
public:
  explicit DeviceMemory(uint64_t capacity) : capacity(capacity) {}

  /// The memory is poisoned. Nothing if it does not fit.
  std::optional<uint64_t> allocate(int gpu, uint64_t bytes);
  Verdict free(uint64_t address);
  uint64_t freeBytes(int gpu) { return capacity - used[gpu]; }

  /// The allocation of `gpu` that holds all of the range.
  Expected<ptx::Region> find(int gpu, uint64_t address, uint64_t bytes) const;
  /// Sets `data` to the host memory behind a range, or fails with `code`, naming `what`.
  Verdict map(int gpu, uint64_t address, uint64_t bytes, std::string_view what, int code,
              std::byte *&data) const;
  /// The number of the live allocation that holds `address`, on whichever GPU.
  std::optional<uint64_t> identify(uint64_t address) const;

private:
  struct Allocation {
    int gpu;
    uint64_t bytes;
    /// Null once freed.
    std::unique_ptr<std::byte[]> data;
  };

  uint64_t capacity;
  std::vector<Allocation> allocations;
  std::unordered_map<int, uint64_t> used;
};

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_DRIVER_DEVICEMEMORY_H
