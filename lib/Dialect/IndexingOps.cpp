#include "OpSupport.h"
#include "meshfuse/Dialect/TensorBuilder.h"

using namespace mlir;

namespace meshfuse {
namespace {

/// Checks that `elements` is what looking `indices` up in `input` gives.
LogicalResult verifyLookup(Operation *op, Value input, Value indices, int64_t dim, int64_t batch,
                           StringRef what, Value elements) {
  if (failed(verifyDims(op, dim, input)))
    return failure();
  if (batch < 0 || batch > dim || batch > tensorType(indices).getRank())
    return op->emitOpError() << "needs its " << batch
                             << " batch dimensions to lie before dimension " << dim
                             << " and within the indices";
  if (shapeOf(input).take_front(batch) != shapeOf(indices).take_front(batch))
    return op->emitOpError() << "has the batch " << toString(shapeOf(input).take_front(batch))
                             << " in the input, but "
                             << toString(shapeOf(indices).take_front(batch)) << " in the indices";
  SmallVector<int64_t> shape(shapeOf(input).take_front(dim));
  llvm::append_range(shape, shapeOf(indices).drop_front(batch));
  llvm::append_range(shape, shapeOf(input).drop_front(dim + 1));
  return verifySameTensor(op, what, elements,
                          RankedTensorType::get(shape, tensorType(input).getElementType()));
}

/// Gives the input and the indices of a lookup the factors of the looked-up `elements`, and gives
/// the input's dimension `dim` the factor `lookedUp`.
void shareLookupFactors(ShardingRule &rule, ArrayRef<DimRule> elements, size_t dim, size_t batch,
                        DimRule lookedUp) {
  TensorRule &input = rule.operands[0];
  TensorRule &indices = rule.operands[1];
  size_t indexDims = indices.size() - batch;
  for (size_t i = 0; i < input.size(); ++i)
    input[i] = i == dim ? lookedUp : elements[i < dim ? i : i + indexDims - 1];
  for (size_t i = 0; i < indices.size(); ++i)
    indices[i] = elements[i < batch ? i : dim + i - batch];
}

/// Checks that `window` is like `input` but for its size along `dim`.
LogicalResult verifyWindow(Operation *op, Value input, Value offset, int64_t dim, StringRef what,
                           Value window) {
  if (failed(verifyDims(op, dim, input)) || failed(verifyShape(op, "the offset", offset, {})))
    return failure();
  SmallVector<int64_t> shape(shapeOf(input));
  if (shapeOf(window).size() == shape.size())
    shape[dim] = shapeOf(window)[dim];
  return verifySameTensor(op, what, window,
                          RankedTensorType::get(shape, tensorType(input).getElementType()));
}

/// `offset`, `offset + 1`... in 64 bits, so that no 32-bit offset can wrap into range.
Value buildWindowIndices(OpBuilder &builder, Location location, Value offset, int64_t count) {
  TensorBuilder build(builder, location);
  Type index = builder.getI64Type();
  Value first = build.broadcast(build.cast(offset, index), {}, count);
  return build.apply<AddOp>(first, build.iota(count, index, 0));
}

} // namespace

LogicalResult GatherOp::verify() {
  return verifyLookup(*this, getInput(), getIndices(), getDimAttr().getInt(),
                      static_cast<int64_t>(getBatch()), "the result", getResult());
}

// A shard gives zero for an index that it lacks, so the shards of the looked-up dimension sum.
ShardingRule GatherOp::getShardingRule() {
  ShardingRule rule = ShardingRule::elementwise(*this);
  DimRule lookedUp = rule.addFactor(shapeOf(getInput())[getDim()], Factor::Kind::Reduced);
  rule.factors.back().selects = true;
  shareLookupFactors(rule, rule.results[0], getDim(), getBatch(), lookedUp);
  rule.commutations.push_back({Reduction::Sum, {0}});
  return rule;
}

LogicalResult ScatterOp::verify() {
  if (failed(verifyLookup(*this, getInput(), getIndices(), getDimAttr().getInt(),
                          static_cast<int64_t>(getBatch()), "the updates", getUpdates())))
    return failure();
  return verifySameTensor(*this, "the result", getResult(), getInput().getType());
}

ShardingRule ScatterOp::getShardingRule() {
  ShardingRule rule = ShardingRule::whole(*this);
  size_t indexDims = shapeOf(getIndices()).size() - getBatch();
  bool adds = getMode() == ScatterMode::Add;
  for (auto [dim, size] : llvm::enumerate(shapeOf(getUpdates()))) {
    if (dim < getDim() || dim >= getDim() + indexDims)
      rule.operands[2][dim] = rule.addFactor(size);
    else if (adds)
      rule.operands[2][dim] = rule.addFactor(size, Factor::Kind::Reduced);
  }
  shareLookupFactors(rule, rule.operands[2], getDim(), getBatch(),
                     rule.addFactor(shapeOf(getInput())[getDim()]));
  rule.results[0] = rule.operands[0];
  rule.commutations.push_back({Reduction::Sum, {0, 2}});
  rule.accumulator = 0;
  return rule;
}

LogicalResult DynamicSliceOp::verify() {
  return verifyWindow(*this, getInput(), getOffset(), getDimAttr().getInt(), "the result",
                      getResult());
}

Value DynamicSliceOp::decompose(OpBuilder &builder) {
  Value indices =
      buildWindowIndices(builder, getLoc(), getOffset(), shapeOf(getResult())[getDim()]);
  return GatherOp::create(builder, getLoc(), withSharding(getType(), {}), getInput(), indices,
                          getDim());
}

LogicalResult DynamicUpdateOp::verify() {
  if (failed(verifyWindow(*this, getInput(), getOffset(), getDimAttr().getInt(), "the update",
                          getUpdate())))
    return failure();
  return verifySameTensor(*this, "the result", getResult(), getInput().getType());
}

Value DynamicUpdateOp::decompose(OpBuilder &builder) {
  Value indices =
      buildWindowIndices(builder, getLoc(), getOffset(), shapeOf(getUpdate())[getDim()]);
  return ScatterOp::create(builder, getLoc(), withSharding(getType(), {}), ScatterMode::Overwrite,
                           getInput(), indices, getUpdate(), getDim(), /*batch=*/0,
                           /*unique=*/true);
}

} // namespace meshfuse
