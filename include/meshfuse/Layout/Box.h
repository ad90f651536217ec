// Rectangular parts of a tensor.

#ifndef MESHFUSE_LAYOUT_BOX_H
#define MESHFUSE_LAYOUT_BOX_H

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace meshfuse {

using Shape = std::vector<int64_t>;

int64_t elementCount(std::span<const int64_t> shape);
/// The distance in elements between neighbours along each dimension of a dense tensor.
std::vector<int64_t> rowMajorStrides(std::span<const int64_t> shape);
/// "[2, 3]".
std::string toString(std::span<const int64_t> shape);

/// The indices from `begin` up to, and without, `end`. Never has `end < begin`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  auto operator<=>(const Interval &) const = default;
};

/// One interval per dimension: rows 3 to 5 of a 10x6 matrix are `{{{3, 6}, {0, 6}}}`.
/// A box of rank 0 holds one element.
struct Box {
  std::vector<Interval> dims;

  static Box whole(std::span<const int64_t> shape);

  Shape shape() const;
  int64_t volume() const;
  bool empty() const { return volume() == 0; }
  Box intersect(const Box &other) const;
  /// This box moved by `offset`. An empty `offset` moves nothing.
  Box shifted(std::span<const int64_t> offset) const;

  auto operator<=>(const Box &) const = default;
};

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_BOX_H
