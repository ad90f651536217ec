// Turns a device's transfers into packing, dense messages, and unpacking or combining.

#include "Messages.h"

#include "Blocks.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

namespace meshfuse::runtime {
namespace {

/// A box, stored densely from the start of a space.
struct Shard {
  Place::Space space = Place::Space::Source;
  Box box;
};

/// Adds one round to a plan. All boxes are in the same coordinates.
class RoundPlanner {
public:
  RoundPlanner(MessagePlan &plan, DeviceId device, ElementType type, Shard source, Box target)
      : plan(plan), round(plan.rounds.emplace_back()), device(device), width(byteWidth(type)),
        source(std::move(source)), target{Place::Space::Target, std::move(target)} {}

  void send(std::span<const Transfer> outgoing) {
    std::map<Box, Place> packed;
    for (const Transfer &transfer : outgoing) {
      if (transfer.to == device)
        continue;
      auto [entry, isNew] = packed.try_emplace(transfer.box);
      if (isNew)
        entry->second = pack(transfer.box);
      round.sends.push_back({transfer.to, entry->second, bytesOf(transfer.box)});
    }
  }

  /// Transfers that are addends of one another have the same `pieceOf`: a box that each addend
  /// covers, in one transfer or in several contiguous ones.
  void receive(std::span<const Transfer> incoming,
               const std::function<Box(const Transfer &)> &pieceOf = &Transfer::box) {
    std::map<Box, Senders> senders;
    for (const Transfer &transfer : incoming)
      senders[pieceOf(transfer)][transfer.addend] = transfer.from;
    std::map<Box, std::vector<Region>> addends;
    for (const auto &[piece, from] : senders)
      addends[piece] = assemble(piece, from);
    for (const Transfer &transfer : incoming) {
      if (transfer.from == device)
        continue;
      Box piece = pieceOf(transfer);
      Place place = addends[piece][transfer.addend].first;
      place.offset += *contiguousOffset(transfer.box, piece) * width;
      round.receives.push_back({transfer.from, place, bytesOf(transfer.box)});
    }
  }

private:
  /// A device that sends each addend.
  using Senders = std::map<int64_t, DeviceId>;

  /// Where `box` of the source lies densely once the round's first moves are done.
  Place pack(const Box &box) {
    Region region = regionOf(box, source);
    if (contiguousOffset(box, source.box))
      return region.first;
    Place place = reserve(bytesOf(box));
    round.before.push_back({box.shape(), {region}, {place, rowMajorStrides(box.shape())}});
    return place;
  }

  /// Makes `piece` of the target from its addends, and returns where each of them is.
  std::vector<Region> assemble(const Box &piece, const Senders &senders) {
    Move move = {piece.shape(), {}, regionOf(piece, target)};
    bool isCopy = senders.size() == 1;
    bool isOwn = isCopy && senders.begin()->second == device;
    if (isCopy && !isOwn && contiguousOffset(piece, target.box))
      return {move.to};
    for (auto [addend, from] : senders)
      move.from.push_back(from == device
                              ? regionOf(piece, source)
                              : Region{reserve(bytesOf(piece)), rowMajorStrides(move.shape)});
    return (isOwn ? round.before : round.after).emplace_back(std::move(move)).from;
  }

  Region regionOf(const Box &box, const Shard &shard) const {
    std::vector<int64_t> strides = rowMajorStrides(shard.box.shape());
    return {{shard.space, offsetWithin(shard.box, box, strides) * width}, strides};
  }

  Place reserve(int64_t bytes) {
    return {Place::Space::Staging, std::exchange(plan.stagingBytes, plan.stagingBytes + bytes)};
  }

  int64_t bytesOf(const Box &box) const { return box.volume() * width; }

  MessagePlan &plan;
  Round &round;
  DeviceId device;
  int64_t width;
  Shard source;
  Shard target;
};

/// Each member of the group reduces one chunk of the flattened shard, and then shares it.
MessagePlan planAllReduce(const Exchange &exchange, DeviceId device) {
  std::vector<DeviceId> group = exchange.group(device);
  int64_t elements = exchange.source.boxOn(device)->volume();
  auto members = std::ssize(group);
  auto chunkOf = [&](int64_t member) { return Box{{exchange.reducedRange(group[member])}}; };
  int64_t self = std::ranges::find(group, device) - group.begin();

  std::vector<Transfer> addendsOut;
  std::vector<Transfer> addendsIn;
  std::vector<Transfer> totalOut;
  std::vector<Transfer> totalsIn;
  for (int64_t member = 0; member < members; ++member) {
    DeviceId peer = group[member];
    if (Box own = chunkOf(self); !own.empty()) {
      addendsIn.push_back({peer, device, own, member});
      totalOut.push_back({device, peer, own});
    }
    if (Box theirs = chunkOf(member); !theirs.empty() && member != self) {
      addendsOut.push_back({device, peer, theirs, self});
      totalsIn.push_back({peer, device, theirs});
    }
  }

  MessagePlan plan;
  Box flat = {{{0, elements}}};
  RoundPlanner scatter(plan, device, exchange.source.type, {Place::Space::Source, flat}, flat);
  scatter.send(addendsOut);
  scatter.receive(addendsIn);
  RoundPlanner gather(plan, device, exchange.source.type, {Place::Space::Target, flat}, flat);
  gather.send(totalOut);
  gather.receive(totalsIn);
  return plan;
}

} // namespace

MessagePlan planMessages(const Exchange &exchange, DeviceId device) {
  if (exchange.kind() == ExchangeKind::AllReduce)
    return planAllReduce(exchange, device);

  // Transfers are in the target's coordinates.
  std::vector<int64_t> back(exchange.offset.size());
  std::ranges::transform(exchange.offset, back.begin(), std::negate());
  auto heldBy = [&](DeviceId holder) {
    std::optional<Box> box = exchange.source.boxOn(holder);
    return box ? box->shifted(back) : Box();
  };
  Box needed = exchange.target.boxOn(device).value_or(Box());

  MessagePlan plan;
  RoundPlanner planner(plan, device, exchange.source.type, {Place::Space::Source, heldBy(device)},
                       needed);
  planner.send(exchange.outgoing(device));
  // The replicas of an addend may each send a slice, and cut each addend differently.
  bool reduces = exchange.addends() > 1;
  planner.receive(exchange.incoming(device), [&](const Transfer &transfer) {
    return reduces ? heldBy(transfer.from).intersect(needed) : transfer.box;
  });
  return plan;
}

MessagePlan planHostMessages(const Exchange &exchange, DeviceId device) {
  // Above this, a second round costs less than combining the other half.
  constexpr int64_t kMostSwappedBytes = 256 << 10;
  int64_t bytes = exchange.source.bytesOn(device);
  if (exchange.kind() != ExchangeKind::AllReduce || exchange.addends() != 2 || bytes == 0 ||
      bytes > kMostSwappedBytes)
    return planMessages(exchange, device);
  std::vector<DeviceId> pair = exchange.group(device);
  Region own = {{Place::Space::Source}, {1}};
  Region target = {{Place::Space::Target}, {1}};
  DeviceId peer = pair[0] == device ? pair[1] : pair[0];
  Move combine = {{bytes / byteWidth(exchange.source.type)},
                  pair[0] == device ? std::vector{own, target} : std::vector{target, own},
                  target};
  return {{{{}, {{peer, own.first, bytes}}, {{peer, target.first, bytes}}, {combine}}}};
}

std::optional<int64_t> contiguousOffset(const Box &box, const Box &shard) {
  int64_t first = 0;
  int64_t last = 0;
  for (size_t dim = 0; dim < box.dims.size(); ++dim) {
    first = first * shard.dims[dim].size() + box.dims[dim].begin - shard.dims[dim].begin;
    last = last * shard.dims[dim].size() + box.dims[dim].end - 1 - shard.dims[dim].begin;
  }
  return last - first + 1 == box.volume() ? std::optional(first) : std::nullopt;
}

} // namespace meshfuse::runtime
