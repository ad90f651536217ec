// The largest buffer goes first, and each takes the tightest gap between those that are placed and
// live with it. The time this takes grows with the pairs of buffers that are live together.

#include "Scheduling/Arena.h"

#include "llvm/ADT/IntervalTree.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <limits>

namespace meshfuse {
namespace {

constexpr int64_t kTooLarge = std::numeric_limits<int64_t>::max();

int64_t addSaturating(int64_t a, int64_t b) { return a > kTooLarge - b ? kTooLarge : a + b; }

/// `taken` holds ranges of bytes, which may overlap.
int64_t findTightestGap(std::vector<std::pair<int64_t, int64_t>> &taken, int64_t size) {
  llvm::sort(taken);
  int64_t top = 0;
  int64_t best = -1;
  int64_t bestGap = kTooLarge;
  for (auto [begin, end] : taken) {
    if (int64_t gap = begin - top; gap >= size && gap < bestGap)
      std::tie(best, bestGap) = std::pair(top, gap);
    top = std::max(top, end);
  }
  return best < 0 ? top : best;
}

} // namespace

Arena packArena(std::span<const Lifetime> lifetimes, std::span<const int64_t> sizes,
                int64_t alignment) {
  Arena arena{std::vector<int64_t>(sizes.size(), 0)};
  if (sizes.empty())
    return arena;
  llvm::BumpPtrAllocator allocator;
  llvm::IntervalTree<uint64_t, size_t> live(allocator);
  for (auto [index, lifetime] : llvm::enumerate(lifetimes))
    live.insert(lifetime.first, lifetime.last, index);
  live.create();

  auto order = llvm::to_vector(llvm::seq(sizes.size()));
  llvm::stable_sort(order, [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });
  // Zero until a buffer is placed.
  std::vector<int64_t> ends(sizes.size(), 0);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (size_t buffer : order) {
    if (sizes[buffer] == 0)
      break;
    taken.clear();
    auto avoid = [&](size_t other) {
      if (ends[other] > 0)
        taken.emplace_back(arena.offsets[other], ends[other]);
    };
    for (const auto *interval : live.getContaining(lifetimes[buffer].first))
      avoid(interval->value());
    for (size_t later = buffer + 1;
         later < sizes.size() && lifetimes[later].first <= lifetimes[buffer].last; ++later)
      avoid(later);

    int64_t size =
        addSaturating(sizes[buffer], (alignment - sizes[buffer] % alignment) % alignment);
    arena.offsets[buffer] = findTightestGap(taken, size);
    ends[buffer] = addSaturating(arena.offsets[buffer], size);
    arena.bytes = std::max(arena.bytes, ends[buffer]);
  }
  return arena;
}

} // namespace meshfuse
