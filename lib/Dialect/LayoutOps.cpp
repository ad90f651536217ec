#include "OpSupport.h"
#include "meshfuse/Dialect/TensorBuilder.h"

#include "mlir/IR/PatternMatch.h"

#include <numeric>

using namespace mlir;

namespace meshfuse {
namespace {

LogicalResult verifyKeepsElementType(Operation *op) {
  return verifyElementType(op, "the result", op->getResult(0),
                           tensorType(op->getOperand(0)).getElementType());
}

LogicalResult verifyKeepsRank(Operation *op) {
  size_t rank = shapeOf(op->getOperand(0)).size();
  if (shapeOf(op->getResult(0)).size() != rank)
    return op->emitOpError() << "needs the result to have the input's rank, " << rank;
  return verifyKeepsElementType(op);
}

/// The rule of an op whose operands lie inside its result, or the reverse: a dimension is parallel
/// where all sizes agree, and exchanged elsewhere.
ShardingRule getWindowRule(Operation *op) {
  ShardingRule rule = ShardingRule::elementwise(op);
  for (auto [dim, factor] : llvm::enumerate(rule.factors))
    for (Value operand : op->getOperands())
      if (shapeOf(operand)[dim] != factor.size)
        factor.kind = Factor::Kind::Exchanged;
  return rule;
}

SmallVector<int64_t> permute(ArrayRef<int64_t> values, ArrayRef<int64_t> indices) {
  return llvm::map_to_vector(indices, [&](int64_t index) { return values[index]; });
}

/// Neighbouring dimensions of a reshape's input and of its result that hold the same elements.
struct ReshapeGroup {
  /// The first dimension on each side.
  size_t from = 0;
  size_t to = 0;
  int64_t elements = 1;
};

/// A dimension of size 1 that has no counterpart is in no group, and an empty tensor has none.
SmallVector<ReshapeGroup> findReshapeGroups(ReshapeOp op) {
  ArrayRef<int64_t> from = shapeOf(op.getInput());
  ArrayRef<int64_t> to = shapeOf(op.getResult());
  SmallVector<ReshapeGroup> groups;
  size_t i = elementCount(from) == 0 ? from.size() : 0;
  size_t j = 0;
  while (i < from.size() && j < to.size()) {
    if ((from[i] == 1) != (to[j] == 1)) {
      ++(from[i] == 1 ? i : j);
      continue;
    }
    ReshapeGroup &group = groups.emplace_back(ReshapeGroup{i, j, from[i]});
    ++i;
    for (int64_t covered = to[j++]; covered != group.elements;) {
      if (group.elements < covered)
        group.elements *= from[i++];
      else
        covered *= to[j++];
    }
  }
  return groups;
}

/// However one repeated value is rearranged, it stays that value.
LogicalResult rearrangeSplat(Operation *op, PatternRewriter &rewriter) {
  auto constant = getUnshardedProducer<ConstantOp>(op->getOperand(0));
  if (!constant || !constant.isSplat())
    return failure();
  TensorBuilder build(rewriter, op->getLoc());
  rewriter.replaceOp(
      op, build.splat(op->getResult(0).getType(), constant.getValue().getSplatValue<TypedAttr>()));
  return success();
}

} // namespace

//===------------------------------------------------------------------------------------------===//
// BroadcastOp
//===------------------------------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  if (failed(verifyOnePerDim(*this, "dims", getDims(), getInput())) ||
      failed(verifyDims(*this, getDims(), getResult())))
    return failure();
  for (auto [size, dim] : llvm::zip_equal(shapeOf(getInput()), getDims()))
    if (size != 1 && size != shapeOf(getResult())[dim])
      return emitOpError() << "cannot broadcast size " << size << " to size "
                           << shapeOf(getResult())[dim] << " in dimension " << dim;
  return verifyKeepsElementType(*this);
}

ShardingRule BroadcastOp::getShardingRule() {
  ShardingRule rule = ShardingRule::elementwise(*this);
  for (auto [from, to] : llvm::enumerate(getDims()))
    rule.operands[0][from] =
        shapeOf(getInput())[from] == shapeOf(getResult())[to] ? rule.results[0][to] : DimRule();
  rule.commuteWithAll();
  return rule;
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldToInput(*this); }

LogicalResult BroadcastOp::canonicalize(BroadcastOp op, PatternRewriter &rewriter) {
  if (auto inner = getUnshardedProducer<BroadcastOp>(op.getInput())) {
    rewriter.replaceOpWithNewOp<BroadcastOp>(op, op.getType(), inner.getInput(),
                                             permute(op.getDims(), inner.getDims()));
    return success();
  }
  return rearrangeSplat(op, rewriter);
}

//===------------------------------------------------------------------------------------------===//
// TransposeOp
//===------------------------------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  auto identity = llvm::to_vector(llvm::seq(tensorType(getInput()).getRank()));
  if (!std::ranges::is_permutation(getDims(), identity))
    return emitOpError() << "needs 'dims' to be a permutation of " << toString(identity)
                         << ", but has " << toString(getDims());
  if (failed(
          verifyShape(*this, "the result", getResult(), permute(shapeOf(getInput()), getDims()))))
    return failure();
  return verifyKeepsElementType(*this);
}

ShardingRule TransposeOp::getShardingRule() {
  ShardingRule rule = ShardingRule::elementwise(*this);
  for (auto [to, from] : llvm::enumerate(getDims()))
    rule.operands[0][from] = rule.results[0][to];
  rule.commuteWithAll();
  return rule;
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  return foldToInput(*this, llvm::is_sorted(getDims()));
}

LogicalResult TransposeOp::canonicalize(TransposeOp op, PatternRewriter &rewriter) {
  auto inner = getUnshardedProducer<TransposeOp>(op.getInput());
  if (!inner)
    return rearrangeSplat(op, rewriter);
  rewriter.replaceOpWithNewOp<TransposeOp>(op, op.getType(), inner.getInput(),
                                           permute(inner.getDims(), op.getDims()));
  return success();
}

//===------------------------------------------------------------------------------------------===//
// ReshapeOp
//===------------------------------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  auto count = [](Value value) {
    uint64_t elements = 1;
    for (int64_t size : shapeOf(value))
      elements = llvm::SaturatingMultiply<uint64_t>(elements, size);
    return elements;
  };
  if (count(getInput()) != count(getResult()))
    return emitOpError() << "cannot reshape " << count(getInput()) << " elements into "
                         << count(getResult());
  return verifyKeepsElementType(*this);
}

// The first dimensions of a group's two sides share their greatest common divisor as a factor, and
// the rest stay whole. Without such a divisor, their shards end at different elements.
ShardingRule ReshapeOp::getShardingRule() {
  ShardingRule rule = ShardingRule::whole(*this);
  rule.commuteWithAll();
  for (ReshapeGroup group : findReshapeGroups(*this)) {
    int64_t from = shapeOf(getInput())[group.from];
    int64_t to = shapeOf(getResult())[group.to];
    int64_t common = std::gcd(from, to);
    if (common == 1 && from != to) {
      rule.operands[0][group.from] = rule.results[0][group.to] =
          rule.addFactor(to, Factor::Kind::Exchanged);
      continue;
    }
    int factor = rule.addFactor(common).factor;
    rule.operands[0][group.from] = {factor, from / common};
    rule.results[0][group.to] = {factor, to / common};
  }
  return rule;
}

// With each group as one dimension, the two sides differ only in their units.
Value ReshapeOp::distribute(OpBuilder &builder, MeshTable &meshes) {
  auto flatten = [&](Value value, size_t ReshapeGroup::*side) {
    const TensorLayout &layout = meshes.getLayout(value);
    Shape shape;
    Sharding sharding = layout.sharding;
    sharding.dims.clear();
    for (ReshapeGroup group : findReshapeGroups(*this)) {
      shape.push_back(group.elements);
      sharding.dims.push_back(layout.sharding.dims[group.*side]);
      sharding.dims.back().unit *= group.elements / layout.shape[group.*side];
    }
    return meshes.getType(RankedTensorType::get(shape, getType().getElementType()), sharding);
  };
  TensorBuilder build(builder, getLoc());
  Value flat = build.create<ReshapeOp>(flatten(getInput(), &ReshapeGroup::from), getInput());
  flat = build.create<ReshardOp>(flatten(getResult(), &ReshapeGroup::to), flat);
  return build.create<ReshapeOp>(getType(), flat);
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldToInput(*this); }

LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  auto inner = getUnshardedProducer<ReshapeOp>(op.getInput());
  if (!inner)
    return rearrangeSplat(op, rewriter);
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), inner.getInput());
  return success();
}

//===------------------------------------------------------------------------------------------===//
// SliceOp
//===------------------------------------------------------------------------------------------===//

LogicalResult SliceOp::verify() {
  if (failed(verifyKeepsRank(*this)) ||
      failed(verifyOnePerDim(*this, "starts", getStarts(), getInput())) ||
      (getSteps() && failed(verifyOnePerDim(*this, "steps", *getSteps(), getInput()))))
    return failure();
  for (auto [dim, size, count, start] :
       llvm::enumerate(shapeOf(getInput()), shapeOf(getResult()), getStarts())) {
    int64_t step = getStep(dim);
    if (step < 1 || step > kMaxElements)
      return emitOpError() << "needs steps from 1 to 2^48, but has " << step;
    if (start < 0 || start > size || count > llvm::divideCeilSigned(size - start, step))
      return emitOpError() << "takes " << count << " elements from " << start << " in steps of "
                           << step << ", but dimension " << dim << " has size " << size;
  }
  return success();
}

ShardingRule SliceOp::getShardingRule() {
  ShardingRule rule = getWindowRule(*this);
  // One element out of every `step` is a parallel factor at that scale.
  for (auto [dim, factor, size] : llvm::enumerate(rule.factors, shapeOf(getInput()))) {
    int64_t step = getStep(dim);
    if (size > 0 && size % step == 0 && size / step == factor.size) {
      factor.kind = Factor::Kind::Parallel;
      rule.operands[0][dim].scale = step;
    }
  }
  rule.commuteWithAll();
  return rule;
}

// Shifts the window that the slice spans into place, and takes the steps there.
Value SliceOp::distribute(OpBuilder &builder, MeshTable &meshes) {
  ShardingRule rule = getShardingRule();
  TensorLayout window = meshes.getLayout(getInput());
  const TensorLayout &result = meshes.getLayout(getResult());
  size_t rank = window.shape.size();
  SmallVector<int64_t> offset(rank, 0);
  SmallVector<int64_t> starts(getStarts());
  SmallVector<int64_t> steps;
  for (size_t dim = 0; dim < rank; ++dim) {
    bool isExchanged = rule.factors[dim].kind == Factor::Kind::Exchanged;
    steps.push_back(isExchanged && result.shape[dim] <= 1 ? 1 : getStep(dim));
    if (!isExchanged)
      continue;
    std::swap(offset[dim], starts[dim]);
    window.shape[dim] = result.shape[dim] * steps[dim];
    window.sharding.dims[dim].unit = result.sharding.dims[dim].unit * steps[dim];
  }
  TensorBuilder build(builder, getLoc());
  Type windowType = meshes.getType(getType().clone(window.shape), window.sharding);
  Value shifted = build.create<ShiftOp>(windowType, getInput(), offset, Value());
  if (windowType == getType())
    return shifted;
  return build.create<SliceOp>(getType(), shifted, starts, builder.getDenseI64ArrayAttr(steps));
}

OpFoldResult SliceOp::fold(FoldAdaptor) { return foldToInput(*this); }

LogicalResult SliceOp::canonicalize(SliceOp op, PatternRewriter &rewriter) {
  auto inner = getUnshardedProducer<SliceOp>(op.getInput());
  if (!inner || inner.getSteps())
    return rearrangeSplat(op, rewriter);
  SmallVector<int64_t> starts;
  for (auto [first, second] : llvm::zip_equal(inner.getStarts(), op.getStarts()))
    starts.push_back(first + second);
  rewriter.replaceOpWithNewOp<SliceOp>(op, op.getType(), inner.getInput(), starts,
                                       op.getStepsAttr());
  return success();
}

//===------------------------------------------------------------------------------------------===//
// ConcatOp
//===------------------------------------------------------------------------------------------===//

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs at least one input");
  if (failed(verifyKeepsRank(*this)) ||
      failed(verifyDims(*this, getDimAttr().getInt(), getResult())))
    return failure();
  SmallVector<int64_t> shape(shapeOf(getInputs().front()));
  uint64_t total = 0;
  for (auto [index, input] : llvm::enumerate(getInputs())) {
    if (shapeOf(input).size() == shape.size())
      shape[getDim()] = shapeOf(input)[getDim()];
    if (failed(verifySameTensor(*this, concat("input ", index), input,
                                RankedTensorType::get(shape, getType().getElementType()))))
      return failure();
    total = llvm::SaturatingAdd<uint64_t>(total, shape[getDim()]);
  }
  shape[getDim()] = static_cast<int64_t>(total);
  return verifyShape(*this, "the result", getResult(), shape);
}

ShardingRule ConcatOp::getShardingRule() {
  ShardingRule rule = getWindowRule(*this);
  rule.commuteWithAll();
  return rule;
}

Value ConcatOp::distribute(OpBuilder &builder, MeshTable &) {
  SmallVector<int64_t> offset(getType().getRank(), 0);
  Value joined;
  for (Value input : getInputs()) {
    joined = ShiftOp::create(builder, getLoc(), getType(), input, offset, joined);
    offset[getDim()] -= shapeOf(input)[getDim()];
  }
  return joined;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) { return foldToInput(*this); }

//===------------------------------------------------------------------------------------------===//
// PadOp
//===------------------------------------------------------------------------------------------===//

LogicalResult PadOp::verify() {
  if (failed(verifyKeepsRank(*this)) ||
      failed(verifyOnePerDim(*this, "starts", getStarts(), getInput())))
    return failure();
  Type element = getType().getElementType();
  if (!isa<FloatAttr, IntegerAttr>(getValue()) || getValue().getType() != element)
    return emitOpError() << "needs a value of type " << element << ", but has " << getValue();
  for (auto [dim, count, size, start] :
       llvm::enumerate(shapeOf(getInput()), shapeOf(getResult()), getStarts()))
    if (start < 0 || start > size - count)
      return emitOpError() << "puts " << count << " elements at " << start << ", but dimension "
                           << dim << " of the result has size " << size;
  return success();
}

ShardingRule PadOp::getShardingRule() { return getWindowRule(*this); }

Value PadOp::distribute(OpBuilder &builder, MeshTable &) {
  TensorBuilder build(builder, getLoc());
  Value padding = build.splat(getType(), getValue());
  return build.create<ShiftOp>(getType(), getInput(),
                               llvm::map_to_vector(getStarts(), std::negate<>()), padding);
}

OpFoldResult PadOp::fold(FoldAdaptor) { return foldToInput(*this); }

} // namespace meshfuse
