// Ops that rearrange elements.

#include "Evaluate.h"

namespace meshfuse::reference {
namespace {

/// Copies all of `input` into `result`, beginning at `starts`.
void place(const Tensor &input, std::span<const int64_t> starts, Tensor &result) {
  Index to(starts.size());
  forEachIndex(input.shape, [&](const Index &from) {
    std::ranges::transform(from, starts, to.begin(), std::plus());
    result.at(to) = input.at(from);
  });
}

void evaluate(BroadcastOp op, Operands operands, Tensor &result) {
  const Tensor &input = *operands[0];
  llvm::ArrayRef<int64_t> dims = op.getDims();
  Index from(dims.size());
  generate(result, [&](const Index &index) {
    for (size_t dim = 0; dim < dims.size(); ++dim)
      from[dim] = input.shape[dim] == 1 ? 0 : index[dims[dim]];
    return input.at(from);
  });
}

void evaluate(TransposeOp op, Operands operands, Tensor &result) {
  result = transpose(*operands[0], op.getDims());
}

void evaluate(SliceOp op, Operands operands, Tensor &result) {
  llvm::ArrayRef<int64_t> starts = op.getStarts();
  Index steps = op.getSteps() ? op.getSteps()->vec() : Index(starts.size(), 1);
  Index from(starts.size());
  generate(result, [&](const Index &index) {
    for (size_t dim = 0; dim < from.size(); ++dim)
      from[dim] = starts[dim] + index[dim] * steps[dim];
    return operands[0]->at(from);
  });
}

void evaluate(ConcatOp op, Operands operands, Tensor &result) {
  Index starts(result.shape.size(), 0);
  for (const Tensor *input : operands) {
    place(*input, starts, result);
    starts[op.getDim()] += input->shape[op.getDim()];
  }
}

void evaluate(PadOp op, Operands operands, Tensor &result) {
  std::ranges::fill(result.elements, elementOf(op.getValue()));
  place(*operands[0], op.getStarts(), result);
}

} // namespace

Tensor transpose(const Tensor &input, std::span<const int64_t> dims) {
  Shape shape;
  for (int64_t dim : dims)
    shape.push_back(input.shape[dim]);
  Tensor result(input.type, shape);
  Index from(dims.size());
  generate(result, [&](const Index &index) {
    for (size_t dim = 0; dim < dims.size(); ++dim)
      from[dims[dim]] = index[dim];
    return input.at(from);
  });
  return result;
}

bool evaluateLayout(mlir::Operation *op, Operands operands, Tensor &result) {
  if (llvm::isa<ReshapeOp, ReshardOp>(op)) {
    result.elements = operands[0]->elements;
    return true;
  }
  return evaluateAs<BroadcastOp, TransposeOp, SliceOp, ConcatOp, PadOp>(
      op, [&](auto typed) { evaluate(typed, operands, result); });
}

} // namespace meshfuse::reference
