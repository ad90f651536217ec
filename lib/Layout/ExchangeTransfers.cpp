// The transfers of an exchange, as one device sees them.
//
// A *source shard* is a box of one addend; its *holders* are the devices that have it. On one mesh,
// an axis that replicates both sides, or stays partial, is *tied*: data never crosses it, so each
// slice of the mesh along it does the same exchange by itself. That keeps named collectives inside
// their groups. The holders that remain differ along *spare* axes, and share the sending.

#include "meshfuse/Layout/Exchange.h"

#include "Axes.h"
#include "Sharing.h"

namespace meshfuse {
namespace {

/// The index of the part of `whole`, cut in `parts` as partOf cuts it, that holds `element`.
int64_t partHolding(Interval whole, int64_t parts, int64_t element) {
  int64_t length = whole.size() / parts;
  int64_t longer = whole.size() % parts;
  int64_t index = element - whole.begin;
  return index < longer * (length + 1) ? index / (length + 1) : (index - longer) / length;
}

/// What a shard has of a wanted part, and the projection of its position on the splitting axes.
template <typename Part>
struct Overlap {
  int64_t position = 0;
  Part part;
};

/// The shards along one dimension that overlap `wanted`, which lies inside it and is not empty.
std::vector<Overlap<Interval>> overlaps(const Split &split, int64_t size, const Mesh &mesh,
                                        Interval wanted) {
  int64_t firstBlock = wanted.begin / split.unit;
  int64_t lastBlock = (wanted.end - 1) / split.unit;
  std::vector<Overlap<Interval>> found = {{0, {0, size / split.unit}}};
  for (int axis : split.axes) {
    int64_t parts = mesh.axes()[axis].size;
    std::vector<Overlap<Interval>> finer;
    for (auto [position, blocks] : found) {
      int64_t first = partHolding(blocks, parts, std::max(firstBlock, blocks.begin));
      int64_t last = partHolding(blocks, parts, std::min(lastBlock, blocks.end - 1));
      for (int64_t index = first; index <= last; ++index)
        finer.push_back({position + index * mesh.stride(axis), partOf(blocks, parts, index)});
    }
    found = std::move(finer);
  }
  for (auto &[position, part] : found)
    part = {std::max(part.begin * split.unit, wanted.begin),
            std::min(part.end * split.unit, wanted.end)};
  return found;
}

/// The shards of `layout` that overlap `wanted`, in row-major order. Visits no others.
std::vector<Overlap<Box>> overlaps(const TensorLayout &layout, const Box &wanted) {
  Box inside = wanted.intersect(Box::whole(layout.shape));
  if (inside.empty())
    return {};
  std::vector<Overlap<Box>> found = {{0, inside}};
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    const Split &split = layout.sharding.dims[dim];
    if (split.axes.empty())
      continue;
    auto along = overlaps(split, layout.shape[dim], layout.sharding.mesh, inside.dims[dim]);
    std::vector<Overlap<Box>> finer;
    finer.reserve(found.size() * along.size());
    for (const Overlap<Box> &major : found) {
      for (auto [position, interval] : along) {
        finer.push_back({major.position + position, major.part});
        finer.back().part.dims[dim] = interval;
      }
    }
    found = std::move(finer);
  }
  return found;
}

/// Names a source shard by its first holder's position: the one whose spare coordinates are 0.
class Router {
public:
  explicit Router(const Exchange &exchange)
      : exchange(exchange), sourceMesh(exchange.source.sharding.mesh),
        targetMesh(exchange.target.sharding.mesh), reduced(reducedAxes(exchange)),
        spare(effectiveAxes(exchange.source.sharding.replicaAxes(), sourceMesh)),
        fanOut(effectiveAxes(exchange.target.sharding.replicaAxes(), targetMesh)) {
    for (int64_t shift : exchange.offset)
      toTarget.push_back(-shift);
    if (sourceMesh != targetMesh)
      return;
    tied = without(spare, splitAxes(exchange.target.sharding));
    spare = without(spare, tied);
    fanOut = without(fanOut, tied);
    const Axes &kept = exchange.target.sharding.partialAxes;
    for (int axis : effectiveAxes(kept, targetMesh))
      tied.push_back(axis);
  }

  std::vector<Transfer> incoming(DeviceId device) const {
    std::optional<Box> needed = exchange.target.boxOn(device);
    if (!needed)
      return {};
    int64_t slice = projection(targetMesh, tied, targetMesh.positionOf(device).value_or(0));
    std::vector<Overlap<Box>> parts = overlaps(exchange.source, needed->shifted(exchange.offset));
    std::vector<int64_t> addends = projections(sourceMesh, reduced);
    std::optional<int64_t> held = shardOf(device);

    std::vector<Transfer> transfers;
    for (int64_t addend = 0; addend < std::ssize(addends); ++addend) {
      for (const auto &[position, part] : parts) {
        int64_t shard = slice + addends[addend] + position;
        if (shard == held || spare.empty()) {
          DeviceId from = shard == held ? device : sourceMesh.devices()[shard];
          transfers.push_back({from, device, part.shifted(toTarget), addend});
          continue;
        }
        for (Transfer &transfer : sent(shard))
          if (transfer.to == device)
            transfers.push_back(std::move(transfer));
      }
    }
    return transfers;
  }

  std::vector<Transfer> outgoing(DeviceId device) const {
    std::optional<int64_t> shard = shardOf(device);
    if (!shard)
      return {};
    std::vector<Transfer> transfers = sent(*shard);
    std::erase_if(transfers, [&](const Transfer &transfer) { return transfer.from != device; });
    if (std::optional<Box> needed = exchange.target.boxOn(device))
      if (Box kept = needed->intersect(boxOf(*shard)); !kept.empty())
        transfers.insert(transfers.begin(), {device, device, std::move(kept), addendOf(*shard)});
    return transfers;
  }

private:
  std::optional<int64_t> shardOf(DeviceId device) const {
    std::optional<int64_t> position = sourceMesh.positionOf(device);
    if (!position)
      return std::nullopt;
    return *position - projection(sourceMesh, spare, *position);
  }

  int64_t addendOf(int64_t shard) const { return projectionIndex(sourceMesh, reduced, shard); }

  /// In the target's coordinates.
  Box boxOf(int64_t shard) const {
    return exchange.source.boxOn(sourceMesh.devices()[shard]).value_or(Box()).shifted(toTarget);
  }

  /// Who needs which part of `shard` and does not hold it.
  std::vector<Demand> demands(int64_t shard) const {
    int64_t slice = projection(sourceMesh, tied, shard);
    std::vector<int64_t> replicas = projections(targetMesh, fanOut);
    std::vector<Demand> all;
    for (auto &[position, part] : overlaps(exchange.target, boxOf(shard))) {
      Demand demand = {std::move(part)};
      for (int64_t replica : replicas)
        if (DeviceId to = targetMesh.devices()[slice + position + replica]; shardOf(to) != shard)
          demand.receivers.push_back(to);
      if (!demand.receivers.empty())
        all.push_back(std::move(demand));
    }
    return all;
  }

  /// Everything that the holders of `shard` send to other devices.
  std::vector<Transfer> sent(int64_t shard) const {
    std::vector<DeviceId> holders;
    for (int64_t replica : projections(sourceMesh, spare))
      holders.push_back(sourceMesh.devices()[shard + replica]);
    std::vector<Transfer> transfers =
        shareSending(demands(shard), holders, byteWidth(exchange.source.type));
    int64_t addend = addendOf(shard);
    for (Transfer &transfer : transfers)
      transfer.addend = addend;
    return transfers;
  }

  const Exchange &exchange;
  const Mesh &sourceMesh;
  const Mesh &targetMesh;
  Axes reduced;
  Axes spare;
  /// The target's replica axes that are not tied.
  Axes fanOut;
  Axes tied;
  /// The shift from the source's coordinates to the target's.
  std::vector<int64_t> toTarget;
};

} // namespace

std::vector<Transfer> Exchange::incoming(DeviceId device) const {
  return Router(*this).incoming(device);
}

std::vector<Transfer> Exchange::outgoing(DeviceId device) const {
  return Router(*this).outgoing(device);
}

} // namespace meshfuse
