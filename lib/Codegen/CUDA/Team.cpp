#include "Team.h"

using namespace mlir;

namespace meshfuse::codegen::cuda {

Team::Team(Thread &thread, int64_t size, bool adjacent)
    : t(thread), teams(t.blockSize() / size), stride(adjacent ? 1 : teams),
      inWarp(std::clamp<int64_t>(kWarpSize / stride, 1, size)), warps(size / inWarp),
      memberIndex(adjacent ? t.id() % size : t.id() / teams),
      slotIndex(adjacent ? t.id() / size : t.id() % teams) {}

/// Reduces over aligned groups of `members` within the warp.
Value Team::butterfly(Reduction reduction, ElementType type, Value packet, int64_t members) {
  for (int64_t distance = 1; distance < members; distance *= 2)
    packet = t.math().combine(reduction, type, packet,
                              t.shuffle(NVVM::ShflKind::bfly, packet, distance * stride));
  return packet;
}

Pointer Team::publish(ElementType type, Value packet) {
  const int64_t lanes = widthOf(packet);
  const Pointer shared = t.allocateShared(type, warps * teams * lanes);
  t.when(t.less(memberIndex % inWarp, 1), [&] {
    t.store(t.advance(shared, (memberIndex / inWarp * teams + slotIndex) * lanes), packet);
  });
  return shared;
}

Value Team::fetch(Pointer published, const Index &warp, int64_t lanes) {
  return t.load(t.advance(published, (warp * teams + slotIndex) * lanes), lanes);
}

Value Team::reduce(Reduction reduction, ElementType type, Value packet) {
  const int64_t lanes = widthOf(packet);
  packet = butterfly(reduction, type, packet, inWarp);
  if (warps == 1)
    return packet;
  t.releaseShared();
  const Pointer shared = publish(type, packet);
  t.barrier();
  // The members within each warp share out the reading.
  const int64_t readers = std::min(warps, inWarp);
  const Index first = memberIndex % readers;
  packet = fetch(shared, first, lanes);
  for (int64_t warp = readers; warp < warps; warp += readers)
    packet = t.math().combine(reduction, type, packet, fetch(shared, first + warp, lanes));
  return butterfly(reduction, type, packet, readers);
}

/// The packet of the team's `member`th thread within the warp.
Value Team::packetOf(Value packet, const Index &member) {
  if (inWarp == 1)
    return packet;
  const Index lane = t.id() % kWarpSize;
  const Index first = lane / (stride * inWarp) * (stride * inWarp) + lane % stride;
  return t.shuffle(NVVM::ShflKind::idx, packet, first + member * stride);
}

/// Scans the team's first `members` threads within the warp.
Team::Prefix Team::scanWarp(Reduction reduction, ElementType type, Value packet, int64_t members) {
  Value identity = t.spread(t.math().identity(reduction, type), widthOf(packet));
  auto earlier = [&](int64_t distance) {
    Value other = t.shuffle(NVVM::ShflKind::up, packet, distance * stride);
    return t.select(t.less(memberIndex % inWarp, distance), identity, other);
  };
  for (int64_t distance = 1; distance < members; distance *= 2)
    packet = t.math().combine(reduction, type, earlier(distance), packet);
  return {members == 1 ? identity : earlier(1), packetOf(packet, members - 1)};
}

SmallVector<Team::Prefix> Team::scan(Reduction reduction, ElementType type, const Values &packets) {
  SmallVector<Prefix> prefixes;
  for (Value packet : packets)
    prefixes.push_back(scanWarp(reduction, type, packet, inWarp));
  if (warps == 1)
    return prefixes;

  SmallVector<Pointer> published;
  for (const Prefix &prefix : prefixes)
    published.push_back(publish(type, prefix.total));
  t.barrier();
  const Index myWarp = memberIndex / inWarp;
  for (auto [prefix, shared] : llvm::zip_equal(prefixes, published)) {
    const int64_t lanes = widthOf(prefix.total);
    Value before = t.spread(t.math().identity(reduction, type), lanes);
    prefix.total = before;
    for (int64_t warp = 0; warp < warps; ++warp) {
      prefix.total = t.math().combine(reduction, type, prefix.total, fetch(shared, warp, lanes));
      if (warp + 1 < warps)
        before = t.select(t.less(warp, myWarp), prefix.total, before);
    }
    prefix.before = t.math().combine(reduction, type, before, prefix.before);
  }
  t.releaseShared();
  return prefixes;
}

} // namespace meshfuse::codegen::cuda
