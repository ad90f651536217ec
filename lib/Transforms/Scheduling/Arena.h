// Packs buffers with known lifetimes into one range of memory.

#ifndef MESHFUSE_LIB_TRANSFORMS_SCHEDULING_ARENA_H
#define MESHFUSE_LIB_TRANSFORMS_SCHEDULING_ARENA_H

#include <cstdint>
#include <span>
#include <vector>

namespace meshfuse {

/// Both ends are included.
struct Lifetime {
  uint64_t first = 0;
  uint64_t last = 0;
};

struct Arena {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

/// Gives buffers whose lifetimes overlap ranges that do not, at multiples of `alignment`.
/// `lifetimes` is sorted by `first`. A size that would overflow comes back as the largest int64_t.
Arena packArena(std::span<const Lifetime> lifetimes, std::span<const int64_t> sizes,
                int64_t alignment);

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_SCHEDULING_ARENA_H
