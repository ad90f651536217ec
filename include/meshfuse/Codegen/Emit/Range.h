// Bounds on integers. The front half drops tests with them, and a back half narrows its arithmetic.

#ifndef MESHFUSE_CODEGEN_EMIT_RANGE_H
#define MESHFUSE_CODEGEN_EMIT_RANGE_H

#include "meshfuse/Codegen/LoopKernel.h"

#include <functional>
#include <span>

namespace meshfuse::codegen {

/// The values that an integer can take, both ends included. By default, every I64.
struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;

  /// Of a float type, everything.
  static Range of(ElementType type);
  /// Of `affine` over `dims`, given those of its terms. Everything, if it may wrap.
  static Range of(const Affine &affine, std::span<const LoopDim> dims,
                  const std::function<Range(NodeId)> &rangeOfTerm);

  bool contains(Range other) const { return low <= other.low && other.high <= high; }
  bool fitsI32() const { return Range{INT32_MIN, INT32_MAX}.contains(*this); }
  bool operator==(const Range &) const = default;
};

/// The range of `sum + factor * term`. Everything, if that may wrap.
Range addScaled(Range sum, Range term, int64_t factor);

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_EMIT_RANGE_H
