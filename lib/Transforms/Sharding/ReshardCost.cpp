#include "Sharding/ReshardCost.h"

using namespace mlir;

namespace meshfuse {
namespace {

/// For each device. Small, so that bytes decide, but enough to prefer one communication to two.
constexpr double kStartBytes = 8;
/// The share of a shard that stays when only its unit changes.
constexpr double kHeldAcrossUnits = 7.0 / 8;

double getBytes(Value value) {
  return static_cast<double>(elementCount(shapeOf(value)) * byteWidth(elementTypeOf(value)));
}

double getSize(const Mesh &mesh, int axis) { return static_cast<double>(mesh.axes()[axis].size); }

/// How many times the devices together hold each element.
double countCopies(const Sharding &sharding) {
  int64_t copies = sharding.mesh.size();
  for (const Split &split : sharding.dims)
    copies /= sharding.mesh.sizeOf(split.axes);
  return static_cast<double>(copies);
}

bool splitsBy(const Sharding &sharding, int axis) {
  return llvm::any_of(sharding.dims,
                      [&](const Split &split) { return llvm::is_contained(split.axes, axis); });
}

/// The share of its target shard that a device holds already, on average.
double getHeldShare(ArrayRef<int64_t> shape, const Sharding &from, const Sharding &to) {
  double held = 1;
  for (auto [size, source, target] : llvm::zip_equal(shape, from.dims, to.dims)) {
    auto firstLost = std::ranges::mismatch(source.axes, target.axes).in1;
    for (int axis : llvm::make_range(firstLost, source.axes.end()))
      held /= getSize(from.mesh, axis);
    if (source.unit != target.unit) {
      std::vector<int> common(source.axes.begin(), firstLost);
      if (!Split{common, source.unit}.matches({common, target.unit}, size, from.mesh))
        held *= kHeldAcrossUnits;
    }
  }
  return held;
}

} // namespace

double estimateReshard(Value value, const Sharding &from, const Sharding &to) {
  if (from == to)
    return 0;
  bool sameMesh = from.mesh == to.mesh;
  double held = sameMesh ? getHeldShare(shapeOf(value), from, to) : 0;

  // A pending reduction is a reduce-scatter, after which its axes split the tensor somehow.
  double reduced = 0;
  if (from.isPartial()) {
    std::vector<int> kept = getKeptPartialAxes(from, to);
    double addends = 1;
    for (int axis : from.partialAxes) {
      if (llvm::is_contained(kept, axis))
        continue;
      addends *= getSize(from.mesh, axis);
      if (sameMesh && !splitsBy(to, axis))
        held /= getSize(from.mesh, axis);
    }
    reduced = countCopies(from) * (addends - 1) / addends;
  }
  double bytes = getBytes(value) * (reduced + countCopies(to) * (1 - held));
  return bytes > 0 ? bytes + kStartBytes * static_cast<double>(to.mesh.size()) : 0;
}

double estimateShift(Value value, const Sharding &sharding) {
  return getBytes(value) * countCopies(sharding) / 2 +
         kStartBytes * static_cast<double>(sharding.mesh.size());
}

std::vector<int> getKeptPartialAxes(const Sharding &from, const Sharding &to) {
  std::vector<int> kept;
  if (from.mesh == to.mesh && from.partialKind == to.partialKind)
    llvm::copy_if(to.partialAxes, std::back_inserter(kept),
                  [&](int axis) { return llvm::is_contained(from.partialAxes, axis); });
  return kept;
}

Sharding withPartialAxes(Sharding sharding, std::vector<int> axes) {
  sharding.partialAxes = std::move(axes);
  if (!sharding.isPartial())
    sharding.partialKind = Reduction::Sum;
  return sharding;
}

} // namespace meshfuse
