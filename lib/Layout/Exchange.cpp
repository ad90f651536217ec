// Which exchanges are valid, and which named collective each one is.

#include "meshfuse/Layout/Exchange.h"

#include "Axes.h"

namespace meshfuse {
namespace {

/// All the addends together have at most this many elements, so byte counts cannot overflow.
constexpr int64_t kMaxAddendElements = int64_t{1} << 58;

/// An exchange's kind, and the axes along which a group extends.
struct Pattern {
  ExchangeKind kind = ExchangeKind::SendRecv;
  Axes axes;
};

bool shifts(const Exchange &exchange, size_t dim) {
  return !exchange.offset.empty() &&
         (exchange.offset[dim] != 0 || exchange.source.shape[dim] != exchange.target.shape[dim]);
}

bool shifts(const Exchange &exchange) {
  for (size_t dim = 0; dim < exchange.offset.size(); ++dim)
    if (shifts(exchange, dim))
      return true;
  return false;
}

/// The minor axes that cut each shard of `coarse` into shards of `fine`; none if they do not nest.
std::optional<Axes> minorAxes(const Split &coarse, const Split &fine, int64_t size,
                              const Mesh &mesh) {
  Axes axes = effectiveAxes(fine.axes, mesh);
  int64_t shared = std::ssize(effectiveAxes(coarse.axes, mesh));
  if (shared > std::ssize(axes))
    return std::nullopt;
  Split major = {{axes.begin(), axes.begin() + shared}, fine.unit};
  if (!major.matches(coarse, size, mesh))
    return std::nullopt;
  return Axes(axes.begin() + shared, axes.end());
}

/// How the splits change on one mesh, when each dimension only gains or only loses minor axes.
struct SplitChange {
  Axes added;
  Axes dropped;
  int changedDims = 0;
};

std::optional<SplitChange> splitChange(const Exchange &exchange) {
  const Mesh &mesh = exchange.source.sharding.mesh;
  SplitChange change;
  for (size_t dim = 0; dim < exchange.source.shape.size(); ++dim) {
    const Split &from = exchange.source.sharding.dims[dim];
    const Split &to = exchange.target.sharding.dims[dim];
    if (shifts(exchange, dim) && mesh.sizeOf(from.axes) > 1)
      return std::nullopt;
    bool grows = mesh.sizeOf(from.axes) <= mesh.sizeOf(to.axes);
    std::optional<Axes> minor = grows ? minorAxes(from, to, exchange.target.shape[dim], mesh)
                                      : minorAxes(to, from, exchange.source.shape[dim], mesh);
    if (!minor)
      return std::nullopt;
    Axes &axes = grows ? change.added : change.dropped;
    axes.insert(axes.end(), minor->begin(), minor->end());
    change.changedDims += minor->empty() ? 0 : 1;
  }
  return change;
}

Pattern patternOnOneMesh(const Exchange &exchange) {
  std::optional<SplitChange> change = splitChange(exchange);
  if (!change)
    return {};
  const auto &[added, dropped, changedDims] = *change;
  Axes reduced = reducedAxes(exchange);
  if (reduced.empty() && dropped.empty())
    return {ExchangeKind::Local};
  if (shifts(exchange))
    return {};
  if (reduced.empty() && added.empty())
    return {ExchangeKind::AllGather, dropped};
  if (reduced.empty() && added == dropped && changedDims == 2)
    return {ExchangeKind::AllToAll, dropped};
  if (dropped.empty() && added.empty())
    return {ExchangeKind::AllReduce, reduced};
  if (dropped.empty() && std::ranges::is_permutation(added, reduced))
    return {ExchangeKind::ReduceScatter, added};
  return {};
}

/// The axes of the result are those of the mesh that is not the root's.
Pattern patternBetweenMeshes(const Exchange &exchange) {
  const Sharding &source = exchange.source.sharding;
  const Sharding &target = exchange.target.sharding;
  bool fromRoot = source.mesh.size() == 1;
  bool toRoot = target.mesh.size() == 1;
  if (fromRoot == toRoot || shifts(exchange))
    return {};
  const Sharding &spread = fromRoot ? target : source;
  if (Axes split = splitAxes(spread); spread.mesh.sizeOf(split) == spread.mesh.size())
    return {fromRoot ? ExchangeKind::Scatter : ExchangeKind::Gather, split};
  Axes whole = fromRoot ? target.replicaAxes() : reducedAxes(exchange);
  if (spread.mesh.sizeOf(whole) == spread.mesh.size())
    return {fromRoot ? ExchangeKind::Broadcast : ExchangeKind::Reduce, whole};
  return {};
}

Pattern patternOf(const Exchange &exchange) {
  return exchange.source.sharding.mesh == exchange.target.sharding.mesh
             ? patternOnOneMesh(exchange)
             : patternBetweenMeshes(exchange);
}

Status verifyOffset(const Exchange &exchange) {
  const auto &[source, target, offset] = exchange;
  if (source.shape.size() != target.shape.size() ||
      (offset.empty() && source.shape != target.shape))
    return Error("the source has shape ", toString(source.shape), ", but the target has ",
                 toString(target.shape));
  if (!offset.empty() && offset.size() != source.shape.size())
    return Error("the offset has ", offset.size(), " dimensions, but the tensors have ",
                 source.shape.size());
  for (int64_t shift : offset)
    if (shift < -kMaxElements || shift > kMaxElements)
      return Error("offset ", toString(offset), " is beyond the limit of 2^48");
  return {};
}

Status verifyKeptPartial(const Sharding &source, const Sharding &target) {
  Axes kept = effectiveAxes(target.partialAxes, target.mesh);
  if (kept.empty())
    return {};
  if (source.mesh != target.mesh)
    return Error("a partial target must be on the source's mesh");
  if (Axes extra = without(kept, source.partialAxes); !extra.empty())
    return Error("the target is partial over \"", target.mesh.axes()[extra.front()].name,
                 "\", but the source is not");
  if (source.partialKind != target.partialKind)
    return Error("the source is a partial ", nameOf(source.partialKind),
                 ", but the target is a partial ", nameOf(target.partialKind));
  return {};
}

} // namespace

std::string_view nameOf(ExchangeKind kind) {
  constexpr std::string_view kNames[] = {"local",      "all-reduce", "all-gather", "reduce-scatter",
                                         "all-to-all", "broadcast",  "reduce",     "gather",
                                         "scatter",    "send-recv"};
  return kNames[static_cast<size_t>(kind)];
}

Status Exchange::verify() const {
  if (Status status = source.sharding.verify(source.shape); !status.ok())
    return status.error().at("the source");
  if (Status status = target.sharding.verify(target.shape); !status.ok())
    return status.error().at("the target");
  if (source.type != target.type)
    return Error("the source holds ", nameOf(source.type), ", but the target holds ",
                 nameOf(target.type));
  MF_TRY(verifyOffset(*this));
  MF_TRY(verifyKeptPartial(source.sharding, target.sharding));
  if (elementCount(target.shape) > kMaxAddendElements / addends())
    return Error("the ", addends(), " addends of shape ", toString(target.shape),
                 " are above the limit of 2^58 elements");
  return {};
}

ExchangeKind Exchange::kind() const { return patternOf(*this).kind; }

int64_t Exchange::addends() const { return source.sharding.mesh.sizeOf(reducedAxes(*this)); }

std::vector<DeviceId> Exchange::participants() const {
  std::vector<DeviceId> devices = source.sharding.mesh.devices();
  const std::vector<DeviceId> &others = target.sharding.mesh.devices();
  devices.insert(devices.end(), others.begin(), others.end());
  std::ranges::sort(devices);
  devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
  return devices;
}

std::vector<DeviceId> Exchange::group(DeviceId device) const {
  auto [kind, axes] = patternOf(*this);
  if (kind == ExchangeKind::SendRecv)
    return participants();
  bool fromRoot = kind == ExchangeKind::Broadcast || kind == ExchangeKind::Scatter;
  const Mesh &mesh = (fromRoot ? target : source).sharding.mesh;
  const Mesh &otherMesh = (fromRoot ? source : target).sharding.mesh;

  int64_t position = mesh.positionOf(device).value_or(0);
  int64_t first = position - projection(mesh, axes, position);
  std::vector<DeviceId> devices;
  for (int64_t distance : projections(mesh, axes))
    devices.push_back(mesh.devices()[first + distance]);
  if (DeviceId root = otherMesh.devices().front(); !mesh.positionOf(root))
    devices.push_back(root);
  return devices;
}

Interval Exchange::reducedRange(DeviceId device) const {
  const Mesh &mesh = source.sharding.mesh;
  std::optional<int64_t> position = mesh.positionOf(device);
  if (!position)
    return {};
  Axes axes = reducedAxes(*this);
  return partOf({0, source.bytesOn(device) / byteWidth(source.type)}, mesh.sizeOf(axes),
                projectionIndex(mesh, axes, *position));
}

} // namespace meshfuse
