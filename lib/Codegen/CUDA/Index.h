// Index arithmetic in generated code. Every index carries its largest value, so it takes 64 bits
// only where 32 do not suffice, and bounds checks that cannot fail are never emitted.

#ifndef MESHFUSE_CODEGEN_CUDA_INDEX_H
#define MESHFUSE_CODEGEN_CUDA_INDEX_H

#include <mlir/IR/Builders.h>

namespace meshfuse::codegen::cuda {

/// An i1 value. The null value stands for "always".
using Condition = mlir::Value;

/// A number that is never negative: a run-time base plus a constant. The constant stays apart so
/// that it ends up in the offset field of a load or store.
class Index {
public:
  Index(int64_t constant = 0) : constantPart(constant) {}
  /// The i32 or i64 `value`, which is known to lie between 0 and `largest`.
  Index(mlir::ImplicitLocOpBuilder &builder, mlir::Value value, int64_t largest);

  /// Null if the index is a constant.
  mlir::Value base() const { return basePart; }
  int64_t offset() const { return constantPart; }
  int64_t largest() const { return largestBase + constantPart; }

  /// The index as an integer of `bits` bits.
  mlir::Value value(mlir::ImplicitLocOpBuilder &builder, unsigned bits) const;

  friend Index operator+(const Index &a, const Index &b);
  Index operator*(int64_t factor) const;
  Index operator/(int64_t divisor) const;
  Index operator%(int64_t divisor) const;
  /// The difference, or 0 where that would be negative.
  friend Index operator-(const Index &a, const Index &b);
  friend Index min(const Index &a, const Index &b);

private:
  /// `Op(a, b)`, whose result is at most `largest`. One of the two is not a constant.
  template <typename Op>
  static Index apply(const Index &a, const Index &b, int64_t largest);
  Index withOffset(int64_t offset) const;

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value basePart;
  int64_t largestBase = 0;
  int64_t constantPart = 0;
};

/// The narrower of 32 and 64 bits that holds `largest` as a signed number.
inline unsigned bitsFor(int64_t largest) { return largest <= INT32_MAX ? 32 : 64; }

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_INDEX_H
