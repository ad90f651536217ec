// A block's shared memory, which remembers who touched each part since the last barrier. A race
// is therefore found whatever order the warps happen to run in.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_SHAREDMEMORY_H
#define MESHFUSE_TEST_EMULATOR_PTX_SHAREDMEMORY_H

#include "PTX/Program.h"

namespace meshfuse::emulator::ptx {

enum class Access : uint8_t {
  Read,
  Write,
  /// A write of the bytes that are there already. Threads may agree on a value without a barrier.
  Rewrite,
  Atomic,
  /// From the start of a cp.async to its end, nothing else may touch the destination.
  StartCopy,
  FinishCopy,
};

class SharedMemory {
public:
  SharedMemory(const Kernel &kernel, uint32_t dynamicBytes);

  /// Poisons the contents and forgets all accesses.
  void startBlock();
  void synchronizeBlock() { blockSyncTime = ++now; }
  void synchronizeWarp(unsigned warp) { warpSyncTime[warp] = ++now; }

  /// Null unless the bytes lie within one variable.
  std::byte *find(uint64_t address, uint32_t bytes) {
    uint64_t index = (address >> SharedVariable::spacingShift) - 1;
    if (index >= variables.size())
      return nullptr;
    const Placed &variable = variables[index];
    auto offset = static_cast<uint32_t>(address - variable.address);
    return uint64_t{offset} + bytes <= variable.bytes ? &contents[variable.start + offset]
                                                      : nullptr;
  }

  /// Notes an access to what `find` gave. False if it races; `conflict` then says with what.
  bool record(const std::byte *data, uint32_t bytes, unsigned thread, Access access, uint32_t line);
  const std::string &conflict() const { return lastConflict; }

private:
  struct Placed {
    uint32_t address, bytes, start;
  };
  enum class Crowd : uint8_t { OneThread, OneWarp, ManyWarps };
  /// The accesses of one kind that no barrier has yet ordered.
  struct Mark {
    uint32_t time = 0;
    uint32_t line = 0;
    uint16_t thread = 0;
    Crowd crowd = Crowd::OneThread;
    Access access = Access::Read;
  };
  struct History {
    Mark read, write;
  };

  bool precedes(const Mark &mark, unsigned thread) const;
  const Mark *findRace(const History &history, unsigned thread, Access access) const;
  void join(Mark &mark, unsigned thread, Access access, uint32_t line) const;
  void describe(const Mark &mark);

  std::vector<Placed> variables;
  std::vector<std::byte> contents;
  std::vector<History> histories;
  unsigned grainShift;
  uint32_t now = 0;
  uint32_t blockStartTime = 0;
  uint32_t blockSyncTime = 0;
  std::array<uint32_t, 32> warpSyncTime = {};
  std::string lastConflict;
};

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_SHAREDMEMORY_H
