#include "PTX/SharedMemory.h"

#include "Half.h"

#include <algorithm>

namespace meshfuse::emulator::ptx {

SharedMemory::SharedMemory(const Kernel &kernel, uint32_t dynamicBytes)
    : grainShift(std::countr_zero(kernel.sharedGrain)) {
  uint32_t end = 0;
  for (const SharedVariable &variable : kernel.shared) {
    uint32_t bytes = variable.dynamic ? dynamicBytes : variable.bytes;
    // Keeping the address's low bits makes aligned accesses cover whole grains.
    uint32_t start = (end + 15) / 16 * 16 + variable.address % 16;
    variables.push_back({variable.address, bytes, start});
    end = start + bytes;
  }
  contents.resize(end);
  histories.resize((end >> grainShift) + 1);
}

void SharedMemory::startBlock() {
  std::ranges::fill(contents, std::byte{poisonByte});
  synchronizeBlock();
  blockStartTime = now;
}

bool SharedMemory::precedes(const Mark &mark, unsigned thread) const {
  if (mark.time < blockSyncTime || (mark.crowd == Crowd::OneThread && mark.thread == thread))
    return true;
  unsigned warp = thread / warpSize;
  return mark.crowd != Crowd::ManyWarps && mark.thread / warpSize == warp &&
         mark.time < warpSyncTime[warp];
}

inline const SharedMemory::Mark *SharedMemory::findRace(const History &history, unsigned thread,
                                                        Access access) const {
  const Mark &write = history.write;
  if (access == Access::FinishCopy)
    return nullptr;
  if (write.access == Access::StartCopy && write.time >= blockStartTime)
    return &write;
  bool commutes =
      access == Access::Rewrite || (access == Access::Atomic && write.access == Access::Atomic);
  if (!precedes(write, thread) && !commutes)
    return &write;
  return access == Access::Read || precedes(history.read, thread) ? nullptr : &history.read;
}

void SharedMemory::join(Mark &mark, unsigned thread, Access access, uint32_t line) const {
  Crowd crowd = Crowd::OneThread;
  if (!precedes(mark, thread))
    crowd = std::max(mark.crowd, mark.thread / warpSize == thread / warpSize ? Crowd::OneWarp
                                                                             : Crowd::ManyWarps);
  mark = {now, line, static_cast<uint16_t>(thread), crowd, access};
}

void SharedMemory::describe(const Mark &mark) {
  lastConflict =
      concat("thread ", mark.thread, mark.crowd == Crowd::OneThread ? "" : " and others",
             mark.access == Access::Read ? " read" : " wrote", " it at line ", mark.line,
             mark.access == Access::StartCopy ? " with a cp.async that has not been waited for"
                                              : " with no barrier since");
}

bool SharedMemory::record(const std::byte *data, uint32_t bytes, unsigned thread, Access access,
                          uint32_t line) {
  History *history = &histories[(data - contents.data()) >> grainShift];
  for (History *end = history + (bytes >> grainShift); history != end; ++history) {
    // Most accesses read what a barrier has published and other warps have read already.
    if (access == Access::Read && history->read.crowd == Crowd::ManyWarps &&
        history->read.time >= blockSyncTime)
      continue;
    if (const Mark *earlier = findRace(*history, thread, access)) [[unlikely]] {
      describe(*earlier);
      return false;
    }
    join(access == Access::Read ? history->read : history->write, thread, access, line);
  }
  return true;
}

} // namespace meshfuse::emulator::ptx
