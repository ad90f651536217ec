// Buffers are placed in turn, the largest first, and each takes the tightest gap between those that
// are placed and live with it. No arena can be smaller than the peak of live bytes. While some
// buffers end well above that, they move forward in the order, and all are placed again.
//
// The time of a round grows with the pairs of buffers that are live together. So many buffers with
// one lifetime, such as all that a forward pass keeps, are placed as one block.

#include "Scheduling/Arena.h"

#include "meshfuse/Support/Memory.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <limits>
#include <queue>
#include <random>

namespace meshfuse {
namespace {

constexpr int64_t kTooLarge = std::numeric_limits<int64_t>::max();
/// An arena is good enough if it exceeds the peak of live bytes by no more than this part of it.
constexpr int64_t kToleratedPart = 32;
/// The search ends after this many rounds, or this many pairs for each buffer.
constexpr int kMostRounds = 96;
constexpr size_t kMostPairs = 1024;
/// Fewer buffers with one lifetime than this are placed singly, since they fit smaller gaps.
constexpr size_t kFewestInBlock = 4;
/// What is live is listed at the start of every so many buffers, and found from there.
constexpr size_t kListedEvery = 16;

/// Ranges of bytes, which may overlap.
using Ranges = std::vector<std::pair<int64_t, int64_t>>;

/// Buffers that follow one another mostly touch or replace one another, which leaves few to sort.
void addRange(Ranges &ranges, int64_t begin, int64_t end) {
  constexpr size_t kRecent = 4;
  for (size_t back = 1; back <= std::min(kRecent, ranges.size()); ++back) {
    auto &range = ranges[ranges.size() - back];
    if (begin <= range.second && range.first <= end) {
      range = {std::min(range.first, begin), std::max(range.second, end)};
      return;
    }
  }
  ranges.emplace_back(begin, end);
}

int64_t findTightestGap(Ranges &taken, int64_t size) {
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

class Packer {
public:
  Packer(std::span<const Lifetime> lifetimes, std::span<const int64_t> sizes)
      : lifetimes(lifetimes), sizes(sizes) {
    std::vector<uint32_t> live;
    for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
      if (buffer % kListedEvery == 0) {
        std::erase_if(live, [&](size_t other) { return !reaches(other, buffer); });
        liveAt.push_back(live);
      }
      live.push_back(buffer);
    }
  }

  Arena run() {
    int64_t peak = findPeak();
    int64_t goal = addSizes(peak, peak / kToleratedPart);
    std::vector<double> priorities(sizes.begin(), sizes.end());
    Arena latest = place(priorities);
    Arena best = latest;
    for (int round = 1;
         best.bytes > goal && round < kMostRounds && pairs < kMostPairs * sizes.size(); ++round) {
      for (size_t buffer : llvm::seq(sizes.size()))
        if (addSizes(latest.offsets[buffer], sizes[buffer]) > goal)
          promote(buffer, priorities);
      latest = place(priorities);
      if (latest.bytes < best.bytes)
        best = latest;
    }
    return best;
  }

private:
  int64_t findPeak() const {
    // The last position and the size of each live buffer, the first to end on top.
    using Entry = std::pair<uint64_t, int64_t>;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ending;
    int64_t bytes = 0;
    int64_t peak = 0;
    for (size_t buffer = 0; buffer < sizes.size() && peak < kTooLarge; ++buffer) {
      for (; !ending.empty() && ending.top().first < lifetimes[buffer].first; ending.pop())
        bytes -= ending.top().second;
      ending.emplace(lifetimes[buffer].last, sizes[buffer]);
      bytes = addSizes(bytes, sizes[buffer]);
      peak = std::max(peak, bytes);
    }
    return peak;
  }

  /// Its neighbours move too, by less and unevenly, or the same few orders would keep returning.
  void promote(size_t buffer, std::span<double> priorities) {
    priorities[buffer] *= 2;
    forEachLiveWith(buffer, [&](size_t other) {
      priorities[other] *= 1 + static_cast<double>(random()) / std::minstd_rand::max();
    });
  }

  Arena place(std::span<const double> priorities) {
    auto order = llvm::to_vector(llvm::seq(sizes.size()));
    llvm::stable_sort(order, [&](size_t a, size_t b) { return priorities[a] > priorities[b]; });
    Arena arena{std::vector<int64_t>(sizes.size(), 0)};
    // Zero until a buffer is placed.
    std::vector<int64_t> ends(sizes.size(), 0);
    Ranges taken;
    for (size_t buffer : order) {
      taken.clear();
      forEachLiveWith(buffer, [&](size_t other) {
        ++pairs;
        if (ends[other] > 0)
          addRange(taken, arena.offsets[other], ends[other]);
      });
      arena.offsets[buffer] = findTightestGap(taken, sizes[buffer]);
      ends[buffer] = addSizes(arena.offsets[buffer], sizes[buffer]);
      arena.bytes = std::max(arena.bytes, ends[buffer]);
    }
    return arena;
  }

  bool reaches(size_t earlier, size_t later) const {
    return lifetimes[earlier].last >= lifetimes[later].first;
  }

  /// Visits `buffer` itself too.
  void forEachLiveWith(size_t buffer, auto visit) const {
    for (size_t earlier : liveAt[buffer / kListedEvery])
      if (reaches(earlier, buffer))
        visit(earlier);
    for (size_t earlier = buffer - buffer % kListedEvery; earlier < buffer; ++earlier)
      if (reaches(earlier, buffer))
        visit(earlier);
    for (size_t later = buffer; later < sizes.size() && reaches(buffer, later); ++later)
      visit(later);
  }

  std::span<const Lifetime> lifetimes;
  /// Positive multiples of the alignment.
  std::span<const int64_t> sizes;
  /// For every `kListedEvery`th buffer, the earlier ones that are live at its start.
  std::vector<std::vector<uint32_t>> liveAt;
  /// How many it has looked at, over all rounds.
  size_t pairs = 0;
  /// The same numbers on every machine, so a program always gets the same plan.
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
};

} // namespace

Arena packArena(std::span<const Lifetime> lifetimes, std::span<const int64_t> sizes,
                int64_t alignment) {
  llvm::MapVector<std::pair<uint64_t, uint64_t>, llvm::SmallVector<size_t>> byLifetime;
  for (auto [buffer, lifetime] : llvm::enumerate(lifetimes))
    if (sizes[buffer] > 0)
      byLifetime[{lifetime.first, lifetime.last}].push_back(buffer);

  std::vector<Lifetime> blockLifetimes;
  std::vector<int64_t> blockSizes;
  // The block of each buffer that takes memory, and its offset there.
  std::vector<std::tuple<size_t, size_t, int64_t>> places;
  for (const auto &[lifetime, buffers] : byLifetime) {
    for (size_t buffer : buffers) {
      if (buffer == buffers.front() || buffers.size() < kFewestInBlock) {
        blockLifetimes.push_back(lifetimes[buffer]);
        blockSizes.push_back(0);
      }
      places.emplace_back(buffer, blockSizes.size() - 1, blockSizes.back());
      int64_t padding = (alignment - sizes[buffer] % alignment) % alignment;
      blockSizes.back() = addSizes(blockSizes.back(), addSizes(sizes[buffer], padding));
    }
  }

  Arena blocks = places.empty() ? Arena() : Packer(blockLifetimes, blockSizes).run();
  Arena arena{std::vector<int64_t>(sizes.size(), 0), blocks.bytes};
  for (auto [buffer, block, offset] : places)
    arena.offsets[buffer] = addSizes(blocks.offsets[block], offset);
  return arena;
}

} // namespace meshfuse
