// Runs a decoded kernel.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_LAUNCH_H
#define MESHFUSE_TEST_EMULATOR_PTX_LAUNCH_H

#include "PTX/Program.h"

#include <functional>
#include <span>

namespace meshfuse::emulator::ptx {

/// Memory that a kernel may address, and the host memory behind it.
struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  std::byte *data = nullptr;

  bool holds(uint64_t start, uint64_t size) const {
    return start - address < bytes && size <= bytes - (start - address);
  }
  std::byte *at(uint64_t start) const { return data + (start - address); }
};

struct Launch {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  std::span<std::byte> parameters;
  std::span<std::byte> moduleData;
  /// The allocation that holds so many bytes at an address, or why the kernel may not touch them.
  std::function<Expected<Region>(uint64_t address, uint64_t bytes)> findGlobal;
  /// Chooses the order of the blocks, and of the warps between barriers.
  uint64_t seed = 0;
  /// An injected fault: barriers do nothing.
  bool dropBarriers = false;
};

struct Fault {
  enum Kind : uint8_t { IllegalAddress, MisalignedAddress, Other };
  Kind kind;
  /// Names the kernel, the PTX line and the thread.
  std::string message;
};

/// Runs the whole grid, or up to the first fault.
std::optional<Fault> run(const Kernel &kernel, const Launch &launch);

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_LAUNCH_H
