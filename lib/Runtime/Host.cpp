// Cores and memory, as Linux reports them.

#include "Host.h"

#include "meshfuse/Executable/Executable.h"
#include "meshfuse/Support/ControlGroups.h"
#include "meshfuse/Support/Memory.h"

#include <algorithm>
#include <cstdlib>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

namespace meshfuse::runtime {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
/// From this size on a block is mapped, so that releasing it gives its memory back at once.
constexpr int64_t kLargeBlockBytes = kHugePageBytes / 2;

int64_t roundUp(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Only huge pages that lie wholly inside a mapping can be used. A block's last one is filled up if
/// that wastes little, and else the block ends in small pages.
int64_t mappedBytes(int64_t bytes) {
  int64_t filled = roundUp(bytes, kHugePageBytes);
  return filled - bytes <= bytes / 32 ? filled : roundUp(bytes, kPageBytes);
}

void *mapHugePages(int64_t bytes) {
  int64_t size = mappedBytes(bytes);
  int64_t slack = kHugePageBytes - kPageBytes;
  void *mapping =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  auto address = static_cast<int64_t>(reinterpret_cast<intptr_t>(mapping));
  int64_t before = roundUp(address, kHugePageBytes) - address;
  std::byte *start = static_cast<std::byte *>(mapping) + before;
  if (before > 0)
    munmap(mapping, before);
  if (before < slack)
    munmap(start + size, slack - before);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

} // namespace

int hostCores() {
  cpu_set_t allowed;
  int64_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return static_cast<int>(std::min(cores, controlGroupCores()));
}

Expected<void *> allocateHostMemory(int64_t bytes) {
  void *memory = bytes >= kLargeBlockBytes
                     ? mapHugePages(bytes)
                     : std::aligned_alloc(kScratchAlignment,
                                          roundUp(std::max<int64_t>(bytes, 1), kScratchAlignment));
  if (!memory)
    return Error("out of memory: cannot allocate ", describeBytes(bytes));
  return memory;
}

void releaseHostMemory(void *memory, int64_t bytes) {
  if (bytes >= kLargeBlockBytes)
    munmap(memory, mappedBytes(bytes));
  else
    std::free(memory);
}

Expected<std::shared_ptr<void>> allocateSharedHostMemory(int64_t bytes) {
  MF_ASSIGN(void *memory, allocateHostMemory(bytes));
  return std::shared_ptr<void>(memory, [bytes](void *held) { releaseHostMemory(held, bytes); });
}

} // namespace meshfuse::runtime
