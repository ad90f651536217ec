// The builder's ops. Each works out its result's type, and leaves all checks to the op's verifier.

#include "Draft.h"

namespace meshfuse {

using Value = ProgramBuilder::Value;
using Values = ProgramBuilder::Values;

namespace {

/// 1 for a dimension that `shape` lacks.
int64_t sizeAt(const Shape &shape, int64_t dim) {
  return dim >= 0 && dim < std::ssize(shape) ? shape[dim] : 1;
}

Shape withSize(Shape shape, int64_t dim, int64_t size) {
  if (dim >= 0 && dim < std::ssize(shape))
    shape[dim] = size;
  return shape;
}

Shape withoutDims(const Shape &shape, const Shape &dims) {
  Shape kept;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    if (!llvm::is_contained(dims, dim))
      kept.push_back(shape[dim]);
  return kept;
}

} // namespace

Value ProgramBuilder::create(const Op &op, const SourceLocation &at) {
  return draft->create(op, at).front();
}

Values ProgramBuilder::customCall(const std::string &kernel, const Values &inputs,
                                  const std::vector<Type> &results,
                                  const CustomCallOptions &options, const SourceLocation &at) {
  auto unlessEmpty = [&](const std::string &text) {
    return text.empty() ? mlir::StringAttr() : draft->builder.getStringAttr(text);
  };
  return draft->create({"custom_call",
                        inputs,
                        results,
                        {{"kernel", draft->builder.getStringAttr(kernel)},
                         {"factors", unlessEmpty(options.factors)},
                         {"config", unlessEmpty(options.config)}}},
                       at);
}

Value ProgramBuilder::reshard(Value input, const Sharding &sharding, const SourceLocation &at) {
  Type type = typeOf(input);
  type.sharding = sharding;
  return create({"reshard", {input}, {type}}, at);
}

Value ProgramBuilder::constant(const HostTensor &tensor, const SourceLocation &at) {
  Type type{tensor.type(), tensor.shape()};
  mlir::Attribute value;
  draft->attempt(at, [&]() -> Status {
    MF_ASSIGN(mlir::RankedTensorType own, draft->convert(type, draft->locate(at)));
    MF_ASSIGN(HostTensor dense, tensor.dense());
    llvm::ArrayRef bytes(reinterpret_cast<const char *>(dense.data()), dense.bytes());
    if (tensor.type() == ElementType::I1)
      value =
          mlir::DenseElementsAttr::get(own, llvm::ArrayRef<bool>(llvm::SmallVector<bool>(bytes)));
    else
      value = mlir::DenseElementsAttr::getFromRawBuffer(own, bytes);
    return {};
  });
  return create({"constant", {}, {type}, {{"value", value}}}, at);
}

Value ProgramBuilder::full(const Type &type, double value, const SourceLocation &at) {
  mlir::Attribute splat;
  draft->attempt(at, [&]() -> Status {
    MF_ASSIGN(mlir::RankedTensorType own, draft->convert(type, draft->locate(at)));
    MF_ASSIGN(mlir::Attribute element, draft->convert(value, type.element));
    splat = mlir::DenseElementsAttr::get(withSharding(own, {}), element);
    return {};
  });
  return create({"constant", {}, {type}, {{"value", splat}}}, at);
}

Value ProgramBuilder::iota(const Type &type, int64_t dim, const SourceLocation &at) {
  return create({"iota", {}, {type}, {{"dim", draft->number(dim)}}}, at);
}

Value ProgramBuilder::randomBits(Value key, const Type &type, const SourceLocation &at) {
  return create({"random_bits", {key}, {type}}, at);
}

Value ProgramBuilder::elementwise(const std::string &op, const Values &operands,
                                  const SourceLocation &at) {
  return create({op, operands, {operands.empty() ? Type{} : typeOf(operands.front())}}, at);
}

Value ProgramBuilder::add(Value a, Value b, const SourceLocation &at) {
  return elementwise("add", {a, b}, at);
}

Value ProgramBuilder::sub(Value a, Value b, const SourceLocation &at) {
  return elementwise("sub", {a, b}, at);
}

Value ProgramBuilder::mul(Value a, Value b, const SourceLocation &at) {
  return elementwise("mul", {a, b}, at);
}

Value ProgramBuilder::div(Value a, Value b, const SourceLocation &at) {
  return elementwise("div", {a, b}, at);
}

Value ProgramBuilder::compare(Comparison comparison, Value a, Value b, const SourceLocation &at) {
  static_assert(static_cast<Predicate>(Comparison::Ge) == Predicate::Ge);
  auto predicate = PredicateAttr::get(&draft->context, static_cast<Predicate>(comparison));
  return create(
      {"compare", {a, b}, {{ElementType::I1, typeOf(a).shape}}, {{"predicate", predicate}}}, at);
}

Value ProgramBuilder::select(Value condition, Value onTrue, Value onFalse,
                             const SourceLocation &at) {
  return create({"select", {condition, onTrue, onFalse}, {typeOf(onTrue)}}, at);
}

Value ProgramBuilder::cast(Value input, ElementType element, const SourceLocation &at) {
  return create({"cast", {input}, {{element, typeOf(input).shape}}}, at);
}

Value ProgramBuilder::broadcast(Value input, const Shape &dims, const Shape &shape,
                                const SourceLocation &at) {
  return create(
      {"broadcast", {input}, {{typeOf(input).element, shape}}, {{"dims", draft->list(dims)}}}, at);
}

Value ProgramBuilder::transpose(Value input, const Shape &dims, const SourceLocation &at) {
  Type from = typeOf(input);
  Type to{from.element};
  for (int64_t dim : dims)
    to.shape.push_back(sizeAt(from.shape, dim));
  return create({"transpose", {input}, {to}, {{"dims", draft->list(dims)}}}, at);
}

Value ProgramBuilder::reshape(Value input, const Shape &shape, const SourceLocation &at) {
  return create({"reshape", {input}, {{typeOf(input).element, shape}}}, at);
}

Value ProgramBuilder::slice(Value input, const Shape &starts, const Shape &shape,
                            const Shape &steps, const SourceLocation &at) {
  return create(
      {"slice",
       {input},
       {{typeOf(input).element, shape}},
       {{"starts", draft->list(starts)}, {"steps", steps.empty() ? nullptr : draft->list(steps)}}},
      at);
}

Value ProgramBuilder::concat(const Values &inputs, int64_t dim, const SourceLocation &at) {
  Type type = inputs.empty() ? Type{} : typeOf(inputs.front());
  int64_t size = 0;
  for (Value input : inputs)
    size = std::min(size + sizeAt(typeOf(input).shape, dim), kMaxElements + 1);
  return create({"concat",
                 inputs,
                 {{type.element, withSize(type.shape, dim, size)}},
                 {{"dim", draft->number(dim)}}},
                at);
}

Value ProgramBuilder::pad(Value input, const Shape &starts, const Shape &shape, double value,
                          const SourceLocation &at) {
  ElementType element = typeOf(input).element;
  mlir::Attribute padding;
  draft->attempt(at, [&]() -> Status {
    MF_ASSIGN(padding, draft->convert(value, element));
    return {};
  });
  return create(
      {"pad", {input}, {{element, shape}}, {{"starts", draft->list(starts)}, {"value", padding}}},
      at);
}

Value ProgramBuilder::gather(Value input, Value indices, int64_t dim, int64_t batch,
                             const SourceLocation &at) {
  Type from = typeOf(input);
  Shape lookups = typeOf(indices).shape;
  auto skipped = std::clamp<int64_t>(batch, 0, std::ssize(lookups));
  Type to{from.element};
  for (int64_t index = 0; index < std::ssize(from.shape); ++index) {
    if (index == dim)
      to.shape.insert(to.shape.end(), lookups.begin() + skipped, lookups.end());
    else
      to.shape.push_back(from.shape[index]);
  }
  return create({"gather",
                 {input, indices},
                 {to},
                 {{"dim", draft->number(dim)}, {"batch", draft->number(batch)}}},
                at);
}

Value ProgramBuilder::scatter(Value input, Value indices, Value updates, int64_t dim,
                              const ScatterOptions &options, const SourceLocation &at) {
  ScatterMode mode = options.add ? ScatterMode::Add : ScatterMode::Overwrite;
  return create({"scatter",
                 {input, indices, updates},
                 {typeOf(input)},
                 {{"mode", ScatterModeAttr::get(&draft->context, mode)},
                  {"dim", draft->number(dim)},
                  {"batch", draft->number(options.batch)},
                  {"unique", options.unique ? draft->builder.getUnitAttr() : nullptr}}},
                at);
}

Value ProgramBuilder::dynamicSlice(Value input, Value offset, int64_t dim, int64_t size,
                                   const SourceLocation &at) {
  Type type = typeOf(input);
  type.shape = withSize(type.shape, dim, size);
  return create({"dynamic_slice", {input, offset}, {type}, {{"dim", draft->number(dim)}}}, at);
}

Value ProgramBuilder::dynamicUpdate(Value input, Value offset, Value update, int64_t dim,
                                    const SourceLocation &at) {
  return create(
      {"dynamic_update", {input, offset, update}, {typeOf(input)}, {{"dim", draft->number(dim)}}},
      at);
}

Value ProgramBuilder::reduce(Reduction kind, Value input, const Shape &dims,
                             std::optional<ElementType> element, const SourceLocation &at) {
  Type from = typeOf(input);
  return create({"reduce",
                 {input},
                 {{element.value_or(from.element), withoutDims(from.shape, dims)}},
                 {{"kind", CombinerAttr::get(&draft->context, toCombiner(kind))},
                  {"dims", draft->list(dims)}}},
                at);
}

Value ProgramBuilder::einsum(const std::string &equation, Value lhs, Value rhs,
                             std::optional<ElementType> element, const SourceLocation &at) {
  auto [inputs, output] = llvm::StringRef(equation).split("->");
  auto [left, right] = inputs.split(',');
  Type type{element.value_or(typeOf(lhs).element)};
  for (char letter : output) {
    bool isLeft = left.contains(letter);
    auto dim = static_cast<int64_t>((isLeft ? left : right).find(letter));
    type.shape.push_back(sizeAt(typeOf(isLeft ? lhs : rhs).shape, dim));
  }
  return create(
      {"einsum", {lhs, rhs}, {type}, {{"equation", draft->builder.getStringAttr(equation)}}}, at);
}

Value ProgramBuilder::argmax(Value input, int64_t dim, ElementType element,
                             const SourceLocation &at) {
  return create({"argmax",
                 {input},
                 {{element, withoutDims(typeOf(input).shape, {dim})}},
                 {{"dim", draft->number(dim)}}},
                at);
}

Value ProgramBuilder::scan(Reduction kind, Value input, int64_t dim, const SourceLocation &at) {
  return create({"scan",
                 {input},
                 {typeOf(input)},
                 {{"kind", CombinerAttr::get(&draft->context, toCombiner(kind))},
                  {"dim", draft->number(dim)}}},
                at);
}

Value ProgramBuilder::attention(Value query, Value key, Value value,
                                const AttentionOptions &options, const SourceLocation &at) {
  constexpr int64_t kDepth = 3;
  Type type = typeOf(query);
  type.shape = withSize(type.shape, kDepth, sizeAt(typeOf(value).shape, kDepth));
  Op op{"attention", {query, key, value}, {type}};
  mlir::Builder &builder = draft->builder;
  if (options.mask)
    op.operands.push_back(*options.mask);
  if (options.causal)
    op.attributes.emplace_back(
        "causal",
        builder.getIntegerAttr(builder.getIntegerType(64, /*isSigned=*/true), *options.causal));
  if (options.scale)
    op.attributes.emplace_back("scale", builder.getF64FloatAttr(*options.scale));
  return create(op, at);
}

} // namespace meshfuse
