#include "Arithmetic.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {

using enum ElementType;
using enum Opcode;

Value Arithmetic::emitPacket(const LoopKernel &kernel, NodeId id, ValueRange operands) {
  const Node &node = kernel.nodes[id];
  if (node.type == F32 && !operands.empty() && lanesOf(operands[0]) != kScalar) {
    if (node.opcode == Cast && kernel.nodes[node.operands[0]].type == BF16)
      return widenPairs(operands[0]);
    if (node.opcode == Div && lanesOf(operands[1]) == kScalar)
      return divideByScalar(operands[0], operands[1]);
  }
  return emit(kernel, id, operands);
}

/// Two bf16 share a register, and each takes one instruction if they are not parted first.
Value Arithmetic::widenPairs(Value halves) {
  const int64_t lanes = lanesOf(halves);
  Type word = b.getI32Type();
  Value words = LLVM::BitcastOp::create(b, withLanes(word, lanes / 2), halves);
  SmallVector<Value> wide;
  for (int64_t i = 0; i < lanes / 2; ++i) {
    Value pair = vector::ExtractOp::create(b, words, i);
    wide.push_back(apply(ShiftLeft, I32, {pair, integer(word, 16)}));
    wide.push_back(apply(And, I32, {pair, integer(word, 0xffff0000)}));
  }
  return arith::BitcastOp::create(b, withLanes(b.getF32Type(), lanes),
                                  vector::FromElementsOp::create(b, withLanes(word, lanes), wide));
}

/// A softmax divides a whole row by one number, and a full division is a dozen instructions and a
/// branch. Given the correctly rounded reciprocal, one correction with fused multiply-adds gives
/// the correctly rounded quotient, as long as nothing on the way overflows or underflows.
Value Arithmetic::divideByScalar(Value dividends, Value divisor) {
  auto within = [&](Value x, double limit) {
    return apply(And, I1,
                 {apply(Le, F32, {real(x.getType(), 1 / limit), x}),
                  apply(Le, F32, {x, real(x.getType(), limit)})});
  };
  Value isSafe = within(divisor, 0x1p30);
  for (int64_t lane = 0; lane < lanesOf(dividends); ++lane) {
    Value size = apply(Abs, F32, b.createOrFold<vector::ExtractOp>(dividends, lane));
    Value isZero = apply(Eq, F32, {size, real(size.getType(), 0)});
    isSafe = apply(And, I1, {isSafe, apply(Or, I1, {within(size, 0x1p90), isZero})});
  }
  const int64_t lanes = lanesOf(dividends);
  Value reciprocal = broadcast(apply(Div, F32, {real(divisor.getType(), 1), divisor}), lanes);
  Value guess = apply(Mul, F32, {dividends, reciprocal});
  // In this order of signs, a dividend of -0 gives -0.
  Value excess =
      LLVM::FMAOp::create(b, guess, broadcast(divisor, lanes), apply(Neg, F32, dividends));
  Value quotient = LLVM::FMAOp::create(b, apply(Neg, F32, excess), reciprocal, guess);
  auto quick = [&](OpBuilder &, Location) { scf::YieldOp::create(b, quotient); };
  auto full = [&](OpBuilder &, Location) {
    scf::YieldOp::create(b, apply(Div, F32, {dividends, divisor}));
  };
  return scf::IfOp::create(b, isSafe, quick, full).getResult(0);
}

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
  if (type == F32 && opcode == Rsqrt)
    return intrinsic("llvm.nvvm.rsqrt.approx.f", operands[0]);
  if (type == F32 && opcode == Sigmoid)
    return quickSigmoid(operands[0]);
  return NodeEmitter::applyFloat(opcode, type, operands);
}

/// The divisor lies between 1 and 2, where the hardware's reciprocal is right to one unit in the
/// last place, so the branches of a full division are not needed.
Value Arithmetic::quickSigmoid(Value x) {
  Value decay = apply(Exp, F32, apply(Neg, F32, apply(Abs, F32, x)));
  Value divisor = apply(Add, F32, {decay, real(x.getType(), 1)});
  Value positive = intrinsic("llvm.nvvm.rcp.approx.ftz.f", divisor);
  Value isNegative = apply(Lt, F32, {x, real(x.getType(), 0)});
  return apply(Select, F32, {isNegative, apply(Mul, F32, {decay, positive}), positive});
}

} // namespace meshfuse::codegen::cuda
