// Copying and reducing rectangular blocks of host memory.

#ifndef MESHFUSE_LIB_RUNTIME_BLOCKS_H
#define MESHFUSE_LIB_RUNTIME_BLOCKS_H

#include "meshfuse/Layout/Box.h"
#include "meshfuse/Layout/ElementType.h"

#include <cstddef>

namespace meshfuse::runtime {

/// A way through the elements of a block in a target and its sources, in row-major order and with
/// as few loops as their strides allow. Threads share a block by taking disjoint intervals of that
/// order. The target overlaps no source.
class BlockLoop {
public:
  /// Strides count elements.
  BlockLoop(ElementType type, std::span<const int64_t> shape,
            std::span<const int64_t> targetStrides, std::span<const int64_t> sourceStrides);

  int64_t size() const { return elements; }
  int64_t bytes() const { return elements * byteWidth(type); }

  void copy(std::byte *target, const std::byte *source, Interval part) const;
  /// Combines `sources`, which all have the same strides, from first to last. Halves accumulate in
  /// f32. Elements must be aligned.
  void reduce(Reduction kind, std::byte *target, std::span<const std::byte *const> sources,
              Interval part) const;

private:
  /// Strides count bytes.
  struct Loop {
    int64_t size = 1;
    int64_t targetStride = 0;
    int64_t sourceStride = 0;
  };

  bool hasDenseRows() const;
  template <typename Visit>
  void forEachRow(Interval part, Visit visit) const;

  ElementType type;
  int64_t elements;
  /// Innermost first; at least one.
  std::vector<Loop> loops;
};

/// How many elements lie before `part` in a tensor that has `strides` and covers `whole`.
int64_t offsetWithin(const Box &whole, const Box &part, std::span<const int64_t> strides);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_BLOCKS_H
