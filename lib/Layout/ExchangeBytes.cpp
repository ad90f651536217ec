// What an exchange costs a device, in traffic and in memory, without listing its transfers.

#include "meshfuse/Layout/Staging.h"

#include "Axes.h"

namespace meshfuse {
namespace {

/// Whether each shard of `fine` along `dim` is known to lie inside one shard of `coarse`, when
/// index `i` of `fine` is index `i + shift` of `coarse`. The meshes may differ.
bool liesInside(const TensorLayout &fine, const TensorLayout &coarse, size_t dim, int64_t shift) {
  const Mesh &fineMesh = fine.sharding.mesh;
  const Mesh &coarseMesh = coarse.sharding.mesh;
  const Split &fineSplit = fine.sharding.dims[dim];
  const Split &coarseSplit = coarse.sharding.dims[dim];
  int64_t size = fine.shape[dim];
  int64_t coarseShards = coarseMesh.sizeOf(coarseSplit.axes);
  if (coarseShards == 1)
    return shift >= 0 && shift + size <= coarse.shape[dim];
  if (shift != 0 || size != coarse.shape[dim])
    return false;
  bool coarseEven = coarseSplit.isEven(size, coarseMesh);
  if (coarseEven && fineSplit.isEven(size, fineMesh))
    return fineMesh.sizeOf(fineSplit.axes) % coarseShards == 0;

  Axes coarseAxes = effectiveAxes(coarseSplit.axes, coarseMesh);
  Split major = {effectiveAxes(fineSplit.axes, fineMesh), fineSplit.unit};
  major.axes.resize(std::min(major.axes.size(), coarseAxes.size()));
  auto sameSize = [&](int fineAxis, int coarseAxis) {
    return fineMesh.axes()[fineAxis].size == coarseMesh.axes()[coarseAxis].size;
  };
  return std::ranges::equal(major.axes, coarseAxes, sameSize) &&
         (major.unit == coarseSplit.unit || (coarseEven && major.isEven(size, fineMesh)));
}

enum class Side : uint8_t { Source, Target };

/// Whether every message is known to be one range of the device's shard on `side`. That holds when
/// the other side cuts the shard along no dimension but its first of more than one element.
bool isContiguous(const Exchange &exchange, Side side, DeviceId device) {
  const TensorLayout &own = side == Side::Source ? exchange.source : exchange.target;
  const TensorLayout &other = side == Side::Source ? exchange.target : exchange.source;
  Box shard = own.boxOn(device).value_or(Box());
  bool isFirst = true;
  for (size_t dim = 0; dim < shard.dims.size(); ++dim) {
    if (shard.dims[dim].size() <= 1 || std::exchange(isFirst, false))
      continue;
    int64_t offset = exchange.offset.empty() ? 0 : exchange.offset[dim];
    if (!liesInside(own, other, dim, side == Side::Source ? -offset : offset))
      return false;
  }
  return true;
}

/// Whether a reduce-scatter cuts the device's source shard into consecutive ranges of one length.
bool scattersEvenly(const Exchange &exchange, DeviceId device) {
  const Mesh &mesh = exchange.source.sharding.mesh;
  Box shard = exchange.source.boxOn(device).value_or(Box());
  for (size_t dim = 0; dim < shard.dims.size(); ++dim) {
    const Split &split = exchange.target.sharding.dims[dim];
    int64_t parts = mesh.sizeOf(split.axes) / mesh.sizeOf(exchange.source.sharding.dims[dim].axes);
    if (shard.dims[dim].size() / split.unit % parts != 0)
      return false;
  }
  return isContiguous(exchange, Side::Source, device);
}

/// Whether one NCCL call reduces straight from the source shards into the target shards.
bool reducesNatively(const Exchange &exchange, ExchangeKind kind, DeviceId device) {
  const Sharding &source = exchange.source.sharding;
  // NCCL's maximum and minimum drop NaN.
  if (isFloat(exchange.source.type) &&
      (source.partialKind == Reduction::Max || source.partialKind == Reduction::Min))
    return false;
  // Beyond two addends their order matters. NCCL rounds half types at every step, and may choose
  // different orders for two groups that hold replicas.
  if (isFloat(exchange.source.type) && exchange.addends() > 2 &&
      (isHalf(exchange.source.type) || source.mesh.sizeOf(source.replicaAxes()) > 1))
    return false;
  if (kind == ExchangeKind::Reduce)
    return source.mesh.positionOf(exchange.target.sharding.mesh.devices().front()).has_value();
  return kind == ExchangeKind::AllReduce ||
         (kind == ExchangeKind::ReduceScatter && scattersEvenly(exchange, device));
}

} // namespace

int64_t Exchange::receivedBytes(DeviceId device) const {
  std::optional<Box> shard = target.boxOn(device);
  if (!shard)
    return 0;
  int64_t width = byteWidth(target.type);
  if (kind() == ExchangeKind::AllReduce) {
    int64_t own = reducedRange(device).size();
    return (own * (addends() - 1) + shard->volume() - own) * width;
  }
  Box needed = shard->shifted(offset).intersect(Box::whole(source.shape));
  std::optional<Box> held = source.boxOn(device);
  return (needed.volume() * addends() - (held ? needed.intersect(*held).volume() : 0)) * width;
}

int64_t Exchange::stagingBytes(DeviceId device) const {
  bool isNative = addends() > 1 && reducesNatively(*this, kind(), device);
  return isNative ? 0 : messageStagingBytes(*this, device);
}

int64_t messageStagingBytes(const Exchange &exchange, DeviceId device) {
  ExchangeKind pattern = exchange.kind();
  int64_t count = exchange.addends();
  int64_t targetBytes = exchange.target.bytesOn(device);
  if (pattern == ExchangeKind::Local)
    return 0;
  if (pattern == ExchangeKind::AllReduce) {
    int64_t width = byteWidth(exchange.target.type);
    int64_t longestRange = partOf({0, targetBytes / width}, count, 0).size();
    return longestRange * count * width;
  }
  int64_t packed =
      isContiguous(exchange, Side::Source, device) ? 0 : exchange.source.bytesOn(device);
  bool receivesInPlace = count == 1 && isContiguous(exchange, Side::Target, device);
  return packed + (receivesInPlace ? 0 : count * targetBytes);
}

} // namespace meshfuse
