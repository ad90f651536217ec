// Which device holds which part of a tensor.
//
// `n` blocks over an axis of size `k` give the first `n mod k` shards one more, and several axes
// split a dimension one after another, major first:
//
//   10 over {"x"=4}             3, 3, 2, 2
//   10 over {"a"=2, "b"=2}      3, 2, 3, 2       (5, 5 over "a"; each half over "b")
//   768 over {"x"=5} unit 64    192, 192, 128, 128, 128
//
// So a shard is always one box, and dropping a minor axis gives exactly the coarser sharding.

#ifndef MESHFUSE_LAYOUT_SHARDING_H
#define MESHFUSE_LAYOUT_SHARDING_H

#include "meshfuse/Layout/Box.h"
#include "meshfuse/Layout/ElementType.h"
#include "meshfuse/Layout/Mesh.h"

namespace meshfuse {

constexpr size_t kMaxRank = 16;
/// The product of a tensor's non-zero dimensions is at most this, so byte counts cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;

/// How one dimension is cut: by which mesh axes, major first, and in blocks of how many elements.
struct Split {
  std::vector<int> axes;
  /// Divides the dimension's size.
  int64_t unit = 1;

  /// The part of a dimension of `size` elements that lies at `position` of `mesh`.
  Interval interval(int64_t size, const Mesh &mesh, int64_t position) const;
  /// Whether all shards have the same length.
  bool isEven(int64_t size, const Mesh &mesh) const;
  /// Whether `other` is known to give every position the same interval, without visiting any.
  bool matches(const Split &other, int64_t size, const Mesh &mesh) const;

  auto operator<=>(const Split &) const = default;
};

/// A tensor's place on a mesh. An axis that nothing here names holds replicas.
struct Sharding {
  Mesh mesh;
  std::vector<Split> dims;
  /// The devices along these axes hold addends, whose `partialKind` reduction is the value.
  std::vector<int> partialAxes;
  /// Sum when there are no partial axes.
  Reduction partialKind = Reduction::Sum;

  static Sharding replicated(Mesh mesh, size_t rank);

  bool isPartial() const { return !partialAxes.empty(); }
  /// The axes that neither split a dimension nor hold addends, in mesh order.
  std::vector<int> replicaAxes() const;
  /// Checks that this sharding can describe a tensor of `shape`, and that `shape` is in limits.
  Status verify(std::span<const int64_t> shape) const;
  /// Whether `other` is known to put the same data on every device, without visiting any.
  bool matches(const Sharding &other, std::span<const int64_t> shape) const;

  bool operator==(const Sharding &) const = default;
};

/// `[{"dp", "tp"}, {}], partial = sum{"x"}`: the IR's spelling, less the mesh.
std::string toString(const Sharding &sharding);

/// A distributed tensor's type. Each device stores its box densely, in row-major order.
struct TensorLayout {
  ElementType type = ElementType::F32;
  Shape shape;
  Sharding sharding;

  /// The box that `device` holds; none if it is outside the mesh.
  std::optional<Box> boxOn(DeviceId device) const;
  /// The size of that box; 0 outside the mesh.
  int64_t bytesOn(DeviceId device) const;
  int64_t globalBytes() const { return elementCount(shape) * byteWidth(type); }

  bool operator==(const TensorLayout &) const = default;
};

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_SHARDING_H
