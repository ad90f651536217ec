// Ops that combine the elements of one tensor along dimensions.

#include "Evaluate.h"

#include <cmath>

namespace meshfuse::reference {
namespace {

void evaluate(ReduceOp op, const Tensor &input, Tensor &result) {
  Reduction reduction = toReduction(op.getKind());
  std::vector<int64_t> kept;
  for (int64_t dim = 0; dim < std::ssize(input.shape); ++dim)
    if (!llvm::is_contained(op.getDims(), dim))
      kept.push_back(dim);

  std::ranges::fill(result.elements, identityOf(reduction, input.type));
  Index to(kept.size());
  forEachIndex(input.shape, [&](const Index &from) {
    std::ranges::transform(kept, to.begin(), [&](int64_t dim) { return from[dim]; });
    result.at(to) = combine(reduction, input.type, result.at(to), input.at(from));
  });
}

void evaluate(ScanOp op, const Tensor &input, Tensor &result) {
  Reduction reduction = toReduction(op.getKind());
  Index previous;
  generate(result, [&, dim = op.getDim()](const Index &index) {
    if (index[dim] == 0)
      return input.at(index);
    previous = index;
    --previous[dim];
    return combine(reduction, input.type, result.at(previous), input.at(index));
  });
}

/// NaN counts as the largest.
bool isLarger(ElementType type, Element a, Element b) {
  if (!isFloat(type))
    return a.integer() > b.integer();
  return a.real() > b.real() || (std::isnan(a.real()) && !std::isnan(b.real()));
}

void evaluate(ArgmaxOp op, const Tensor &input, Tensor &result) {
  generate(result, [&, dim = op.getDimAttr().getInt()](const Index &index) {
    Index best = index;
    best.insert(best.begin() + dim, 0);
    for (Index other = best; other[dim] < input.shape[dim]; ++other[dim])
      if (isLarger(input.type, input.at(other), input.at(best)))
        best = other;
    return Element(best[dim]);
  });
}

} // namespace

bool evaluateReduction(mlir::Operation *op, Operands operands, Tensor &result) {
  // A second operand is the carry of a scan, which has a meaning only on shards.
  return operands.size() == 1 && evaluateAs<ReduceOp, ScanOp, ArgmaxOp>(op, [&](auto typed) {
           evaluate(typed, *operands[0], result);
         });
}

} // namespace meshfuse::reference
