// Conversions between element types. Each rounds once, and none calls a compiler's support library.

#include "meshfuse/Codegen/Emit/NodeEmitter.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <cmath>

using namespace mlir;

namespace meshfuse::codegen {
namespace {

using enum ElementType;
using enum Opcode;

/// What turns the exponent of an F16 into that of an F32, in an F32's bits.
constexpr int64_t kExponentBiasGap = (127 - 15) << 23;
constexpr int64_t kSingleInfinity = 0x7f800000;

Type shapedLike(Value value, Type element) { return withLanes(element, lanesOf(value)); }

Value bitcast(ImplicitLocOpBuilder &b, Value value, Type element) {
  return arith::BitcastOp::create(b, shapedLike(value, element), value);
}

/// `value` and a constant, combined by an opcode on integers.
Value withConstant(NodeEmitter &emitter, Opcode opcode, Value value, int64_t constant) {
  return emitter.apply(opcode, I32, {value, emitter.integer(value.getType(), constant)});
}

/// The F32 bits of the F16 in the low half of `bits`.
Value decodeF16(NodeEmitter &emitter, Value bits) {
  ImplicitLocOpBuilder &b = emitter.builder();
  Value magnitude = withConstant(emitter, And, bits, 0x7fff);
  Value moved = withConstant(emitter, ShiftLeft, magnitude, 13);
  Value normal = withConstant(emitter, Add, moved, kExponentBiasGap);
  Value special = withConstant(emitter, Or, moved, kSingleInfinity);
  Value units = emitter.cast(magnitude, I32, F32);
  Value denormal = emitter.apply(Mul, F32, {units, emitter.real(units.getType(), 0x1p-24)});
  Value large =
      arith::SelectOp::create(b, withConstant(emitter, Lt, magnitude, 0x7c00), normal, special);
  Value positive = arith::SelectOp::create(b, withConstant(emitter, Lt, magnitude, 0x400),
                                           bitcast(b, denormal, b.getI32Type()), large);
  Value sign = withConstant(emitter, ShiftLeft, withConstant(emitter, And, bits, 0x8000), 16);
  return emitter.apply(Or, I32, {positive, sign});
}

/// `bits` without its lowest `count` bits, rounded to nearest even.
Value dropBits(NodeEmitter &emitter, Value bits, int count) {
  Value odd = withConstant(emitter, And, withConstant(emitter, ShiftRight, bits, count), 1);
  Value raised = withConstant(emitter, Add, bits, (1 << (count - 1)) - 1);
  return withConstant(emitter, ShiftRight, emitter.apply(Add, I32, {raised, odd}), count);
}

/// The nearest F16 or BF16 to an F32, in the low half of an i32.
Value encodeF16(NodeEmitter &emitter, Value single) {
  ImplicitLocOpBuilder &b = emitter.builder();
  Value absolute = emitter.apply(Abs, F32, single);
  Value magnitude = bitcast(b, absolute, b.getI32Type());
  Value rounded = dropBits(emitter, withConstant(emitter, Sub, magnitude, kExponentBiasGap), 13);
  // Beside 0.5 an F32 has the spacing of F16's denormals, so the addition does the rounding.
  Value aligned = emitter.apply(Add, F32, {absolute, emitter.real(single.getType(), 0.5)});
  Value denormal = withConstant(emitter, And, bitcast(b, aligned, b.getI32Type()), 0x7ff);
  Value number = arith::SelectOp::create(b, withConstant(emitter, Lt, magnitude, 113 << 23),
                                         denormal, withConstant(emitter, Min, rounded, 0x7c00));
  Value positive = arith::SelectOp::create(b, withConstant(emitter, Le, magnitude, kSingleInfinity),
                                           number, emitter.integer(number.getType(), 0x7e00));
  Value upper = withConstant(emitter, ShiftRight, bitcast(b, single, b.getI32Type()), 16);
  return emitter.apply(Or, I32, {positive, withConstant(emitter, And, upper, 0x8000)});
}

Value encodeBF16(NodeEmitter &emitter, Value single) {
  ImplicitLocOpBuilder &b = emitter.builder();
  Value bits = bitcast(b, single, b.getI32Type());
  // Rounding could carry a NaN's payload into its exponent and sign.
  return arith::SelectOp::create(b, emitter.apply(Ne, F32, {single, single}),
                                 emitter.integer(bits.getType(), 0x7fc0),
                                 dropBits(emitter, bits, 16));
}

Type halfType(Builder &b, ElementType type) {
  return type == F16 ? b.getF16Type() : b.getBF16Type();
}

} // namespace

Value NodeEmitter::widenHalf(Value bits, ElementType type) {
  if (type == F16 && options.convertsF16)
    return arith::ExtFOp::create(b, shapedLike(bits, b.getF32Type()),
                                 bitcast(b, bits, b.getF16Type()));
  Value wide = arith::ExtUIOp::create(b, shapedLike(bits, b.getI32Type()), bits);
  return bitcast(b, type == F16 ? decodeF16(*this, wide) : withConstant(*this, ShiftLeft, wide, 16),
                 b.getF32Type());
}

Value NodeEmitter::narrowToHalf(Value single, ElementType type) {
  if (type == F16 ? options.convertsF16 : options.convertsBF16)
    return bitcast(b, arith::TruncFOp::create(b, shapedLike(single, halfType(b, type)), single),
                   b.getI16Type());
  return arith::TruncIOp::create(b, shapedLike(single, b.getI16Type()),
                                 type == F16 ? encodeF16(*this, single)
                                             : encodeBF16(*this, single));
}

/// An F32 that rounds to the same half as `value` does: where digits are lost, the one of the two
/// neighbours whose last bit is set.
Value NodeEmitter::roundToOdd(Value value, ElementType from) {
  if (from != F64 && from != I64 && from != I32)
    return cast(value, from, F32);
  if (from == I64) {
    // From 2^53 up, an F64 has no room for the lowest 11 bits.
    Value sticky = withConstant(*this, Add, withConstant(*this, And, value, 0x7ff), 0x7ff);
    Value odd = withConstant(*this, And, apply(Or, I64, {value, sticky}), ~int64_t{0x7ff});
    Value fits = withConstant(*this, Lt, apply(Abs, I64, value), int64_t{1} << 53);
    value = arith::SelectOp::create(b, fits, value, odd);
  }
  Value exact = cast(value, from, F64);
  Value nearest = cast(exact, F64, F32);
  Value want = apply(Abs, F64, exact);
  Value got = apply(Abs, F64, cast(nearest, F32, F64));
  Value overshot = cast(apply(Lt, F64, {want, got}), I1, I32);
  Value truncated = apply(Sub, I32, {bitcast(b, nearest, b.getI32Type()), overshot});
  Value inexact = cast(apply(Ne, F64, {want, got}), I1, I32);
  return bitcast(b, apply(Or, I32, {truncated, inexact}), b.getF32Type());
}

Value NodeEmitter::saturate(Value value, Type target) {
  unsigned bits = getElementTypeOrSelf(target).getIntOrFloatBitWidth();
  double limit = std::ldexp(1, static_cast<int>(bits) - 1);
  auto unless = [&](arith::CmpFPredicate predicate, double bound, int64_t result, Value other) {
    Value holds = arith::CmpFOp::create(b, predicate, value, real(value.getType(), bound));
    return arith::SelectOp::create(b, holds, integer(target, result), other);
  };
  Value result = arith::FPToSIOp::create(b, target, value);
  result = unless(arith::CmpFPredicate::OGE, limit, llvm::maxIntN(bits), result);
  result = unless(arith::CmpFPredicate::OLE, -limit, llvm::minIntN(bits), result);
  return unless(arith::CmpFPredicate::UNO, 0, 0, result);
}

Value NodeEmitter::cast(Value value, ElementType from, ElementType to) {
  if (from == to)
    return value;
  if (isHalf(from))
    return cast(widenHalf(value, from), F32, to);
  if (isHalf(to))
    return narrowToHalf(roundToOdd(value, from), to);
  if (to == I1)
    return apply(Ne, from, {value, identity(Reduction::Sum, from)});
  Type target = shapedLike(value, registerType(to));
  if (from == I1)
    return isFloat(to) ? Value(arith::UIToFPOp::create(b, target, value))
                       : Value(arith::ExtUIOp::create(b, target, value));
  if (isFloat(from) != isFloat(to))
    return isFloat(to) ? arith::SIToFPOp::create(b, target, value) : saturate(value, target);
  if (byteWidth(from) < byteWidth(to))
    return isFloat(to) ? Value(arith::ExtFOp::create(b, target, value))
                       : Value(arith::ExtSIOp::create(b, target, value));
  return isFloat(to) ? Value(arith::TruncFOp::create(b, target, value))
                     : Value(arith::TruncIOp::create(b, target, value));
}

} // namespace meshfuse::codegen
