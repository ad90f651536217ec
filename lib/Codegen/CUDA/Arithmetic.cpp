#include "Arithmetic.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {

Value Arithmetic::mapLanes(Value packet, function_ref<Value(Value)> function) {
  if (lanesOf(packet) == kScalar)
    return function(packet);
  SmallVector<Value> results;
  for (int64_t lane = 0; lane < lanesOf(packet); ++lane)
    results.push_back(function(b.createOrFold<vector::ExtractOp>(packet, lane)));
  return vector::FromElementsOp::create(b, packet.getType(), results);
}

Value Arithmetic::intrinsic(StringRef name, Value packet) {
  return mapLanes(packet, [&](Value x) {
    return LLVM::CallIntrinsicOp::create(b, x.getType(), b.getStringAttr(name), x).getResult(0);
  });
}

Value Arithmetic::applyFloat(Opcode opcode, ElementType type, ValueRange operands) {
  if (type == ElementType::F32 && opcode == Opcode::Rsqrt)
    return intrinsic("llvm.nvvm.rsqrt.approx.f", operands[0]);
  if (type == ElementType::F32 && opcode == Opcode::Sigmoid)
    return quickSigmoid(operands[0]);
  return NodeEmitter::applyFloat(opcode, type, operands);
}

/// The divisor lies between 1 and 2, where the hardware's reciprocal is right to one unit in the
/// last place, so the branches of a full division are not needed.
Value Arithmetic::quickSigmoid(Value x) {
  using enum Opcode;
  constexpr ElementType f32 = ElementType::F32;
  Value decay = apply(Exp, f32, apply(Neg, f32, apply(Abs, f32, x)));
  Value divisor = apply(Add, f32, {decay, real(x.getType(), 1)});
  Value positive = intrinsic("llvm.nvvm.rcp.approx.ftz.f", divisor);
  Value isNegative = apply(Lt, f32, {x, real(x.getType(), 0)});
  return apply(Select, f32, {isNegative, apply(Mul, f32, {decay, positive}), positive});
}

} // namespace meshfuse::codegen::cuda
