// Reduce, argmax and scan.

#include "OpSupport.h"
#include "meshfuse/Dialect/TensorBuilder.h"

using namespace mlir;

namespace meshfuse {

LogicalResult ReduceOp::verify() {
  if (failed(verifyDims(*this, getDims(), getInput())) ||
      failed(
          verifyShape(*this, "the result", getResult(), dropDims(shapeOf(getInput()), getDims()))))
    return failure();
  Type element = tensorType(getInput()).getElementType();
  if (getType().getElementType() == getAccumulationType(element))
    return success();
  return verifyElementType(*this, "the result", getResult(), element);
}

ShardingRule ReduceOp::getShardingRule() {
  ShardingRule rule = ShardingRule::whole(*this);
  Reduction reduction = toReduction(getKind());
  rule.results[0].clear();
  for (auto [dim, size] : llvm::enumerate(shapeOf(getInput()))) {
    bool isReduced = llvm::is_contained(getDims(), static_cast<int64_t>(dim));
    rule.operands[0][dim] =
        rule.addFactor(size, isReduced ? Factor::Kind::Reduced : Factor::Kind::Parallel, reduction);
    if (!isReduced)
      rule.results[0].push_back(rule.operands[0][dim]);
  }
  rule.commutations.push_back({reduction, {0}});
  return rule;
}

OpFoldResult ReduceOp::fold(FoldAdaptor) { return foldToInput(*this); }

LogicalResult ArgmaxOp::verify() {
  int64_t dim = getDimAttr().getInt();
  if (failed(verifyDims(*this, dim, getInput())))
    return failure();
  int64_t size = shapeOf(getInput())[dim];
  if (size == 0)
    return emitOpError() << "cannot choose from dimension " << dim << ", which is empty";
  if (!llvm::isIntN(getType().getElementTypeBitWidth(), size - 1))
    return emitOpError() << "needs an i64 result for a dimension of size " << size;
  return verifyShape(*this, "the result", getResult(), dropDims(shapeOf(getInput()), dim));
}

// The least index among the largest elements. If the largest is NaN, nothing equals it.
Value ArgmaxOp::decompose(OpBuilder &builder) {
  TensorBuilder build(builder, getLoc());
  Value input = getInput();
  int64_t dim = getDimAttr().getInt();
  Value largest = build.expand(build.reduce(Combiner::Max, input, dim), dim, input);
  Value isLargest = build.compare(Predicate::Eq, input, largest);
  if (isFloat(elementTypeOf(input)))
    isLargest = build.apply<OrOp>(isLargest, build.compare(Predicate::Ne, input, input));
  Type index = getType().getElementType();
  Value indices = build.iota(shapeOf(input), index, dim);
  Value none = build.splat(indices.getType(), getIdentity(Reduction::Min, index));
  return build.reduce(Combiner::Min, build.select(isLargest, indices, none), dim);
}

LogicalResult ScanOp::verify() {
  if (failed(verifyDims(*this, getDimAttr().getInt(), getInput())) ||
      failed(verifySameTensor(*this, "the result", getResult(), getInput().getType())))
    return failure();
  if (!getCarry())
    return success();
  SmallVector<int64_t> shape(shapeOf(getInput()));
  if (shapeOf(getCarry()).size() == shape.size())
    shape[getDim()] = shapeOf(getCarry())[getDim()];
  return verifySameTensor(
      *this, "the carry", getCarry(),
      RankedTensorType::get(shape, getAccumulationType(getType().getElementType())));
}

ShardingRule ScanOp::getShardingRule() {
  ShardingRule rule = ShardingRule::elementwise(*this);
  rule.factors[getDim()].kind = Factor::Kind::Exchanged;
  return rule;
}

// Only each shard's total travels. The totals of the shards before it are a shard's carry.
Value ScanOp::distribute(OpBuilder &builder, MeshTable &meshes) {
  if (getCarry())
    return {};
  TensorBuilder build(builder, getLoc());
  int64_t dim = getDimAttr().getInt();
  Type element = getAccumulationType(getType().getElementType());
  auto typeOf = [&](ArrayRef<int64_t> shape, const Sharding &sharding) {
    return meshes.getType(RankedTensorType::get(shape, element), sharding);
  };

  const TensorLayout &layout = meshes.getLayout(getResult());
  Value input = build.create<ReshardOp>(getType(), getInput());
  Sharding pending = layout.sharding;
  pending.partialAxes = pending.dims[dim].axes;
  pending.partialKind = toReduction(getKind());
  pending.dims.erase(pending.dims.begin() + dim);
  Value totals = build.create<ReduceOp>(typeOf(dropDims(layout.shape, dim), pending), getKind(),
                                        input, ArrayRef(dim));

  Shape shape = layout.shape;
  shape[dim] = pending.mesh.sizeOf(pending.partialAxes);
  Sharding byShard = layout.sharding;
  byShard.dims[dim].unit = 1;
  Sharding together = layout.sharding;
  together.dims[dim] = {};
  Type carryType = typeOf(shape, byShard);
  Type allType = typeOf(shape, together);
  Value all = build.create<ReshardOp>(allType, build.create<ReinterpretOp>(carryType, totals));

  SmallVector<int64_t> starts(shape.size(), 0);
  --shape[dim];
  Value earlier = build.create<SliceOp>(typeOf(shape, together), all, starts, DenseI64ArrayAttr());
  starts[dim] = 1;
  earlier =
      build.create<PadOp>(allType, earlier, starts, getIdentity(pending.partialKind, element));
  earlier = build.create<ScanOp>(allType, getKind(), earlier, dim, Value());
  return build.create<ScanOp>(getType(), getKind(), input, dim,
                              build.create<ReshardOp>(carryType, earlier));
}

} // namespace meshfuse
