// Demands are cut into slices, and all (slice, receiver) pairs are laid end to end on a line. Each
// sender takes an equal stretch of the line: the pairs whose middle falls in it. So a sender is off
// its share by at most one slice, and the only choice is how finely to cut.

#include "Sharing.h"

#include "Axes.h"

#include <numeric>

namespace meshfuse {
namespace {

/// A sender may exceed its share by one part in this many.
constexpr int64_t kTolerance = 8;
/// Below about this size a message costs its latency, whatever its length.
constexpr int64_t kMinSliceBytes = 4096;

/// Elements times receivers times senders needs more than 64 bits.
using Wide = __int128;

Wide ceilDivide(Wide dividend, Wide divisor) { return (dividend + divisor - 1) / divisor; }

/// Cuts `box` into about `count` slices, each a range of its row-major order.
std::vector<Box> slice(const Box &box, int64_t count) {
  std::vector<Box> slices = {box};
  for (size_t dim = 0; dim < box.dims.size() && std::ssize(slices) < count; ++dim) {
    auto parts = static_cast<int64_t>(
        std::min<Wide>(box.dims[dim].size(), ceilDivide(count, slices.size())));
    std::vector<Box> finer;
    for (const Box &major : slices) {
      for (int64_t index = 0; index < parts; ++index) {
        finer.push_back(major);
        finer.back().dims[dim] = partOf(box.dims[dim], parts, index);
      }
    }
    slices = std::move(finer);
  }
  return slices;
}

/// Grows `box` by `next`, if that follows it and the two make a box.
bool extend(Box &box, const Box &next) {
  auto [own, other] = std::ranges::mismatch(box.dims, next.dims);
  if (own == box.dims.end() || own->end != other->begin ||
      !std::equal(own + 1, box.dims.end(), other + 1))
    return false;
  own->end = other->end;
  return true;
}

class Dealer {
public:
  Dealer(std::span<const Demand> demands, std::span<const DeviceId> senders, int64_t elementBytes)
      : demands(demands), senders(senders), elementBytes(elementBytes) {
    for (const Demand &demand : demands) {
      messages += std::ssize(demand.receivers);
      total += Wide{demand.box.volume()} * demand.receivers.size();
    }
  }

  std::vector<Transfer> run() {
    // This many slices are exactly even when the demands are equal, which they usually are.
    int64_t coarse = std::ssize(senders) / std::gcd(messages, std::ssize(senders));
    deal(1);
    if (!isEven() && coarse > 1)
      deal(coarse);
    if (!isEven())
      deal(kMaxElements);
    return std::move(transfers);
  }

private:
  bool isEven() const {
    return std::ranges::max(loads) * senders.size() * kTolerance <= total * (kTolerance + 1);
  }

  /// Cuts no finer than `limit`, than the tolerance needs, or than is worth a message.
  int64_t sliceCount(const Box &box, int64_t limit) const {
    // Slices of one box differ by up to a factor of two.
    Wide enough = ceilDivide(Wide{box.volume()} * senders.size() * kTolerance * 2, total);
    Wide worthwhile = box.volume() * elementBytes / kMinSliceBytes;
    return static_cast<int64_t>(std::min({Wide{limit}, enough, worthwhile}));
  }

  void deal(int64_t limit) {
    transfers.clear();
    loads.assign(senders.size(), 0);
    Wide dealt = 0;
    for (const Demand &demand : demands) {
      size_t first = transfers.size();
      for (const Box &box : slice(demand.box, sliceCount(demand.box, limit))) {
        int64_t volume = box.volume();
        for (DeviceId to : demand.receivers) {
          auto sender = static_cast<size_t>((2 * dealt + volume) * senders.size() / (2 * total));
          loads[sender] += volume;
          dealt += volume;
          bool joins = transfers.size() > first && transfers.back().from == senders[sender] &&
                       transfers.back().to == to && extend(transfers.back().box, box);
          if (!joins)
            transfers.push_back({senders[sender], to, box});
        }
      }
    }
  }

  std::span<const Demand> demands;
  std::span<const DeviceId> senders;
  int64_t elementBytes;
  int64_t messages = 0;
  Wide total = 0;

  std::vector<Transfer> transfers;
  /// In elements, by sender.
  std::vector<Wide> loads;
};

} // namespace

std::vector<Transfer> shareSending(std::span<const Demand> demands,
                                   std::span<const DeviceId> senders, int64_t elementBytes) {
  return Dealer(demands, senders, elementBytes).run();
}

} // namespace meshfuse
