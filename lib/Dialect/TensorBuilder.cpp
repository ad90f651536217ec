#include "meshfuse/Dialect/TensorBuilder.h"

#include "OpSupport.h"

using namespace mlir;

namespace meshfuse {
namespace {

RankedTensorType withShape(Value value, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, tensorType(value).getElementType());
}

} // namespace

Value TensorBuilder::splat(Type type, TypedAttr element) {
  return create<ConstantOp>(type, DenseElementsAttr::get(withSharding(type, {}), element));
}

Value TensorBuilder::splatLike(Value like, double value) {
  return splat(withSharding(like.getType(), {}),
               builder.getFloatAttr(tensorType(like).getElementType(), value));
}

Value TensorBuilder::iota(ArrayRef<int64_t> shape, Type element, int64_t dim) {
  return create<IotaOp>(RankedTensorType::get(shape, element), dim);
}

Value TensorBuilder::compare(Predicate predicate, Value lhs, Value rhs) {
  return create<CompareOp>(RankedTensorType::get(shapeOf(lhs), builder.getI1Type()), predicate, lhs,
                           rhs);
}

Value TensorBuilder::select(Value condition, Value onTrue, Value onFalse) {
  return create<SelectOp>(withSharding(onTrue.getType(), {}), condition, onTrue, onFalse);
}

Value TensorBuilder::cast(Value input, Type element) {
  if (tensorType(input).getElementType() == element)
    return input;
  return create<CastOp>(RankedTensorType::get(shapeOf(input), element), input);
}

Value TensorBuilder::reshape(Value input, ArrayRef<int64_t> shape) {
  return shapeOf(input) == shape ? input : create<ReshapeOp>(withShape(input, shape), input);
}

Value TensorBuilder::broadcast(Value input, ArrayRef<int64_t> dims, ArrayRef<int64_t> shape) {
  return create<BroadcastOp>(withShape(input, shape), input, dims);
}

Value TensorBuilder::reduce(Combiner kind, Value input, ArrayRef<int64_t> dims) {
  return create<ReduceOp>(withShape(input, dropDims(shapeOf(input), dims)), kind, input, dims);
}

Value TensorBuilder::expand(Value reduced, int64_t dim, Value like) {
  auto all = llvm::to_vector(llvm::seq(tensorType(like).getRank()));
  return broadcast(reduced, dropDims(all, dim), shapeOf(like));
}

Value TensorBuilder::einsum(StringRef equation, Value lhs, Value rhs, Type element) {
  auto [inputs, output] = equation.split("->");
  auto [left, right] = inputs.split(',');
  SmallVector<int64_t> shape;
  for (char letter : output)
    shape.push_back(left.contains(letter) ? shapeOf(lhs)[left.find(letter)]
                                          : shapeOf(rhs)[right.find(letter)]);
  return create<EinsumOp>(RankedTensorType::get(shape, element), equation, lhs, rhs);
}

} // namespace meshfuse
