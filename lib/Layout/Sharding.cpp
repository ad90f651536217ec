#include "meshfuse/Layout/Sharding.h"

#include "Axes.h"

#include <algorithm>

namespace meshfuse {
namespace {

std::string axisList(const std::vector<int> &axes, const Mesh &mesh) {
  std::string text = "{";
  for (size_t index = 0; index < axes.size(); ++index)
    text += concat(index ? ", \"" : "\"", mesh.axes()[axes[index]].name, "\"");
  return text + "}";
}

Status verifyShape(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank)
    return Error("rank ", shape.size(), " is above the limit of ", kMaxRank);
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      return Error("shape ", toString(shape), " has a negative size");
    if (size > kMaxElements / count)
      return Error("shape ", toString(shape), " is above the limit of 2^48 elements");
    count *= std::max<int64_t>(size, 1);
  }
  return {};
}

} // namespace

Interval Split::interval(int64_t size, const Mesh &mesh, int64_t position) const {
  Interval blocks = {0, size / unit};
  for (int axis : axes)
    blocks = partOf(blocks, mesh.axes()[axis].size, mesh.coordinate(position, axis));
  return {blocks.begin * unit, blocks.end * unit};
}

bool Split::isEven(int64_t size, const Mesh &mesh) const {
  return size / unit % mesh.sizeOf(axes) == 0;
}

bool Split::matches(const Split &other, int64_t size, const Mesh &mesh) const {
  if (axes != other.axes && effectiveAxes(axes, mesh) != effectiveAxes(other.axes, mesh))
    return false;
  return unit == other.unit || (isEven(size, mesh) && other.isEven(size, mesh));
}

Sharding Sharding::replicated(Mesh mesh, size_t rank) {
  return {std::move(mesh), std::vector<Split>(rank)};
}

std::vector<int> Sharding::replicaAxes() const {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
    auto splits = [&](const Split &split) { return std::ranges::count(split.axes, axis) > 0; };
    if (std::ranges::none_of(dims, splits) && std::ranges::count(partialAxes, axis) == 0)
      axes.push_back(axis);
  }
  return axes;
}

Status Sharding::verify(std::span<const int64_t> shape) const {
  MF_TRY(verifyShape(shape));
  if (dims.size() != shape.size())
    return Error("the sharding has ", dims.size(), " dimensions, but the tensor has ",
                 shape.size());
  std::vector<int> named = partialAxes;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim].unit < 1 || shape[dim] % dims[dim].unit != 0)
      return Error("unit ", dims[dim].unit, " does not divide dimension ", dim, " of size ",
                   shape[dim]);
    named.insert(named.end(), dims[dim].axes.begin(), dims[dim].axes.end());
  }
  for (int axis : named) {
    if (axis < 0 || axis >= std::ssize(mesh.axes()))
      return Error("axis ", axis, " is not among the mesh's ", mesh.axes().size(), " axes");
    if (std::ranges::count(named, axis) > 1)
      return Error("axis \"", mesh.axes()[axis].name, "\" is used twice");
  }
  return {};
}

bool Sharding::matches(const Sharding &other, std::span<const int64_t> shape) const {
  if (mesh != other.mesh)
    return false;
  if (isPartial() || other.isPartial()) {
    std::vector<int> pending = effectiveAxes(partialAxes, mesh);
    if (!std::ranges::is_permutation(pending, effectiveAxes(other.partialAxes, mesh)) ||
        (!pending.empty() && partialKind != other.partialKind))
      return false;
  }
  for (size_t dim = 0; dim < dims.size(); ++dim)
    if (!dims[dim].matches(other.dims[dim], shape[dim], mesh))
      return false;
  return true;
}

std::string toString(const Sharding &sharding) {
  std::string text = "[";
  for (size_t dim = 0; dim < sharding.dims.size(); ++dim) {
    const Split &split = sharding.dims[dim];
    text += (dim ? ", " : "") + axisList(split.axes, sharding.mesh);
    if (split.unit != 1)
      text += concat(" unit ", split.unit);
  }
  text += "]";
  if (sharding.isPartial())
    text += concat(", partial = ", nameOf(sharding.partialKind),
                   axisList(sharding.partialAxes, sharding.mesh));
  return text;
}

std::optional<Box> TensorLayout::boxOn(DeviceId device) const {
  std::optional<int64_t> position = sharding.mesh.positionOf(device);
  if (!position)
    return std::nullopt;
  Box box;
  box.dims.reserve(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    box.dims.push_back(sharding.dims[dim].interval(shape[dim], sharding.mesh, *position));
  return box;
}

int64_t TensorLayout::bytesOn(DeviceId device) const {
  std::optional<int64_t> position = sharding.mesh.positionOf(device);
  if (!position)
    return 0;
  int64_t bytes = byteWidth(type);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    bytes *= sharding.dims[dim].interval(shape[dim], sharding.mesh, *position).size();
  return bytes;
}

} // namespace meshfuse
