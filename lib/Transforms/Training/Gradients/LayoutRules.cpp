// Gradients of the ops that rearrange elements: the reverse arrangement, in the gradient's type.

#include "Training/Gradients/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace meshfuse {
namespace {

Value buildSlice(TensorBuilder &build, Value input, ArrayRef<int64_t> starts,
                 ArrayRef<int64_t> shape) {
  return build.create<SliceOp>(withShape(input, shape), input, starts, DenseI64ArrayAttr());
}

Value padWithZeros(TensorBuilder &build, Value input, ArrayRef<int64_t> starts,
                   ArrayRef<int64_t> shape) {
  return build.create<PadOp>(withShape(input, shape), input, starts,
                             getIdentity(Reduction::Sum, getElementType(input)));
}

/// Turns each element along `dim` into `step` of them: itself at `offset`, and zeros.
Value dilate(TensorBuilder &build, Value input, size_t dim, int64_t step, int64_t offset) {
  SmallVector<int64_t> shape(shapeOf(input));
  SmallVector<int64_t> split(shape);
  split.insert(split.begin() + dim + 1, 1);
  input = build.reshape(input, split);
  SmallVector<int64_t> starts(split.size(), 0);
  starts[dim + 1] = offset;
  split[dim + 1] = step;
  shape[dim] *= step;
  return build.reshape(padWithZeros(build, input, starts, split), shape);
}

Gradients differentiateBroadcast(BroadcastOp op, GradientBuilder &build) {
  return {undoBroadcast(build, build.getGradient(), op.getInput(), op.getDims(),
                        build.getElementType(0))};
}

Gradients differentiateTranspose(TransposeOp op, GradientBuilder &build) {
  SmallVector<int64_t> inverse = invertPermutationVector(op.getDims());
  Value g = build.getGradient();
  return {build.create<TransposeOp>(withShape(g, shapeOf(op.getInput())), g, inverse)};
}

Gradients differentiateReshape(ReshapeOp op, GradientBuilder &build) {
  return {build.reshape(build.getGradient(), shapeOf(op.getInput()))};
}

Gradients differentiateSlice(SliceOp op, GradientBuilder &build) {
  Value g = build.getGradient();
  ArrayRef<int64_t> whole = shapeOf(op.getInput());
  SmallVector<int64_t> starts(op.getStarts());
  SmallVector<int64_t> window(shapeOf(g));
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    int64_t step = op.getStep(dim);
    if (step == 1 || window[dim] <= 1)
      continue;
    // Starting on a multiple of the step leaves nothing to shift if the slice spans the dimension.
    int64_t offset = starts[dim] % step;
    g = dilate(build, g, dim, step, offset);
    starts[dim] -= offset;
    window[dim] = std::min(window[dim] * step, whole[dim] - starts[dim]);
  }
  g = buildSlice(build, g, SmallVector<int64_t>(whole.size(), 0), window);
  return {padWithZeros(build, g, starts, whole)};
}

Gradients differentiateConcat(ConcatOp op, GradientBuilder &build) {
  Gradients gradients;
  SmallVector<int64_t> starts(op.getType().getRank(), 0);
  for (Value input : op.getInputs()) {
    gradients.push_back(buildSlice(build, build.getGradient(), starts, shapeOf(input)));
    starts[op.getDim()] += shapeOf(input)[op.getDim()];
  }
  return gradients;
}

Gradients differentiatePad(PadOp op, GradientBuilder &build) {
  return {buildSlice(build, build.getGradient(), op.getStarts(), shapeOf(op.getInput()))};
}

// A reshard changes no value. Propagation finds the way back, which is not always the mirror image:
// the gradient of a gathered tensor is a pending sum, and is scattered as it is reduced.
Gradients differentiateReshard(ReshardOp, GradientBuilder &build) { return {build.getGradient()}; }

} // namespace

void addLayoutRules(RuleTable &table) {
  table.add(differentiateBroadcast);
  table.add(differentiateTranspose);
  table.add(differentiateReshape);
  table.add(differentiateSlice);
  table.add(differentiateConcat);
  table.add(differentiatePad);
  table.add(differentiateReshard);
}

} // namespace meshfuse
