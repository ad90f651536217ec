// Arithmetic on affine indices. It wraps, as the generated code does.
//
// While a kernel is being built, an Affine has no zero strides at its end and no zero terms, and
// its terms ascend by node. So equal functions are equal values, and `Affine{7}` is a constant.

#ifndef MESHFUSE_LIB_CODEGEN_KERNEL_AFFINE_H
#define MESHFUSE_LIB_CODEGEN_KERNEL_AFFINE_H

#include "meshfuse/Codegen/LoopKernel.h"

#include <span>

namespace meshfuse::codegen {

/// The position of an element in a device's shard: one Affine for each dimension.
using Index = std::vector<Affine>;

Affine operator+(const Affine &lhs, const Affine &rhs);
Affine operator-(const Affine &lhs, const Affine &rhs);
Affine operator*(const Affine &affine, int64_t factor);

inline bool isConstant(const Affine &affine) {
  return affine.strides.empty() && affine.terms.empty();
}

/// `(q, r)` with `affine = divisor * q + r`. `r` has what `divisor` does not divide, and a constant
/// from 0 to below `divisor`.
std::pair<Affine, Affine> separateMultiples(const Affine &affine, int64_t divisor);

/// The row-major offset of `index` in a tensor of `shape`.
Affine linearize(std::span<const Affine> index, std::span<const int64_t> shape);

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_KERNEL_AFFINE_H
