#include "meshfuse/Codegen/Emit/Range.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>

namespace meshfuse::codegen {

Range Range::of(ElementType type) {
  if (isFloat(type))
    return {};
  if (type == ElementType::I1)
    return {0, 1};
  int64_t bits = 8 * byteWidth(type);
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

Range Range::of(const Affine &affine, std::span<const LoopDim> dims,
                const std::function<Range(NodeId)> &rangeOfTerm) {
  Range sum{affine.constant, affine.constant};
  for (size_t dim = 0; dim < affine.strides.size(); ++dim)
    sum = addScaled(sum, {0, std::max<int64_t>(dims[dim].extent - 1, 0)}, affine.strides[dim]);
  for (auto [term, coefficient] : affine.terms)
    sum = addScaled(sum, rangeOfTerm(term), coefficient);
  return sum;
}

Range addScaled(Range sum, Range term, int64_t factor) {
  if (factor < 0)
    std::swap(term.low, term.high);
  Range result;
  if (llvm::MulOverflow(term.low, factor, term.low) ||
      llvm::MulOverflow(term.high, factor, term.high) ||
      llvm::AddOverflow(sum.low, term.low, result.low) ||
      llvm::AddOverflow(sum.high, term.high, result.high))
    return {};
  return result;
}

} // namespace meshfuse::codegen
