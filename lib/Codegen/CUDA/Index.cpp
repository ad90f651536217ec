#include "Index.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {

static Value resize(ImplicitLocOpBuilder &builder, Value value, unsigned bits) {
  const unsigned present = value.getType().getIntOrFloatBitWidth();
  if (present < bits)
    return arith::ExtUIOp::create(builder, builder.getIntegerType(bits), value);
  if (present > bits)
    return arith::TruncIOp::create(builder, builder.getIntegerType(bits), value);
  return value;
}

Index::Index(ImplicitLocOpBuilder &builder, Value value, int64_t largest)
    : builder(&builder), basePart(largest ? resize(builder, value, bitsFor(largest)) : Value()),
      largestBase(largest) {}

Value Index::value(ImplicitLocOpBuilder &at, unsigned bits) const {
  auto constant = [&] { return arith::ConstantIntOp::create(at, constantPart, bits); };
  if (!basePart)
    return constant();
  Value sized = resize(at, basePart, bits);
  return constantPart ? arith::AddIOp::create(at, sized, constant()) : sized;
}

template <typename Op>
Index Index::apply(const Index &a, const Index &b, int64_t largest) {
  ImplicitLocOpBuilder &builder = *(a.basePart ? a.builder : b.builder);
  const unsigned bits = bitsFor(std::max({a.largest(), b.largest(), largest}));
  Value left = a.value(builder, bits);
  return {builder, Op::create(builder, left, b.value(builder, bits)), largest};
}

Index Index::withOffset(int64_t offset) const {
  Index result = *this;
  result.constantPart = offset;
  return result;
}

Index operator+(const Index &a, const Index &b) {
  const int64_t offset = a.constantPart + b.constantPart;
  if (!a.basePart || !b.basePart)
    return (a.basePart ? a : b).withOffset(offset);
  return Index::apply<arith::AddIOp>(a.withOffset(0), b.withOffset(0),
                                     a.largestBase + b.largestBase)
      .withOffset(offset);
}

Index Index::operator*(int64_t factor) const {
  if (!basePart || factor == 0)
    return constantPart * factor;
  if (factor == 1)
    return *this;
  return apply<arith::MulIOp>(withOffset(0), factor, largestBase * factor) + constantPart * factor;
}

Index Index::operator/(int64_t divisor) const {
  const Index rest = withOffset(constantPart % divisor);
  if (rest.largest() < divisor)
    return constantPart / divisor;
  if (divisor == 1)
    return *this;
  return apply<arith::DivUIOp>(rest, divisor, rest.largest() / divisor) + constantPart / divisor;
}

Index Index::operator%(int64_t divisor) const {
  const Index rest = withOffset(constantPart % divisor);
  if (rest.largest() < divisor)
    return rest;
  return divisor == 1 ? 0 : apply<arith::RemUIOp>(rest, divisor, divisor - 1);
}

Index operator-(const Index &a, const Index &b) {
  if (a.largest() <= b.constantPart)
    return 0;
  if (!b.basePart && b.constantPart <= a.constantPart)
    return a.withOffset(a.constantPart - b.constantPart);
  return Index::apply<arith::SubIOp>(a, min(a, b), a.largest() - b.constantPart);
}

Index min(const Index &a, const Index &b) {
  if (a.largest() <= b.constantPart)
    return a;
  if (b.largest() <= a.constantPart)
    return b;
  return Index::apply<arith::MinUIOp>(a, b, std::min(a.largest(), b.largest()));
}

} // namespace meshfuse::codegen::cuda
