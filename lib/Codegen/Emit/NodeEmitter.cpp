// The arithmetic of nodes other than casts. No op carries fast-math flags.

#include "meshfuse/Codegen/Emit/NodeEmitter.h"

#include "meshfuse/Codegen/Emit/Range.h"
#include "meshfuse/Codegen/Opcodes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <bit>

using namespace mlir;

namespace meshfuse::codegen {
namespace {

/// The C library's name for the F64 form of a function.
std::string libraryName(Opcode opcode) {
  switch (opcode) {
  case Opcode::Rem:
    return "fmod";
  case Opcode::Exp:
    return "exp";
  case Opcode::Expm1:
    return "expm1";
  case Opcode::Log:
    return "log";
  case Opcode::Log1p:
    return "log1p";
  case Opcode::Tanh:
    return "tanh";
  case Opcode::Erf:
    return "erf";
  case Opcode::Sin:
    return "sin";
  case Opcode::Cos:
    return "cos";
  case Opcode::Pow:
    return "pow";
  default:
    llvm_unreachable("not an opcode on floats");
  }
}

Value splat(ImplicitLocOpBuilder &b, Type type, TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, Attribute(element));
  return arith::ConstantOp::create(b, element);
}

LLVM::LLVMFuncOp declarePureFunction(ImplicitLocOpBuilder &b, const std::string &name,
                                     LLVM::LLVMFunctionType type) {
  auto module = b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  if (auto existing = module.lookupSymbol<LLVM::LLVMFuncOp>(name))
    return existing;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(module.getBody());
  auto function = LLVM::LLVMFuncOp::create(b, name, type);
  auto none = LLVM::ModRefInfo::NoModRef;
  function.setMemoryEffectsAttr(
      LLVM::MemoryEffectsAttr::get(b.getContext(), none, none, none, none, none, none));
  function.setNoUnwind(true);
  function.setWillReturn(true);
  return function;
}

} // namespace

int64_t lanesOf(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : kScalar;
}

Type withLanes(Type element, int64_t lanes) {
  return lanes == kScalar ? element : VectorType::get({lanes}, element);
}

Type NodeEmitter::registerType(ElementType type) const {
  return type == ElementType::I1 ? b.getI1Type() : memoryType(type);
}

Type NodeEmitter::memoryType(ElementType type) const {
  if (type == ElementType::F64)
    return b.getF64Type();
  if (type == ElementType::F32)
    return b.getF32Type();
  return b.getIntegerType(8 * byteWidth(type));
}

Value NodeEmitter::fromMemory(Value stored, ElementType type) {
  return type == ElementType::I1 ? cast(stored, ElementType::I8, type) : stored;
}

Value NodeEmitter::toMemory(Value value, ElementType type) {
  return type == ElementType::I1 ? cast(value, type, ElementType::I8) : value;
}

Value NodeEmitter::integer(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value).trunc(element.getIntOrFloatBitWidth());
  return splat(b, type, b.getIntegerAttr(element, bits));
}

Value NodeEmitter::real(Type type, double value) {
  return splat(b, type, b.getFloatAttr(getElementTypeOrSelf(type), value));
}

Value NodeEmitter::broadcast(Value value, int64_t lanes) {
  if (lanes == kScalar || lanesOf(value) != kScalar)
    return value;
  return b.createOrFold<vector::BroadcastOp>(withLanes(value.getType(), lanes), value);
}

Value NodeEmitter::constant(ElementType type, int64_t bits) {
  if (!isFloat(type))
    return integer(registerType(type), type == ElementType::I1 ? bits != 0 : bits);
  auto value = std::bit_cast<double>(bits);
  if (!isHalf(type))
    return real(registerType(type), value);
  APFloat rounded(value);
  bool inexact = false;
  rounded.convert(type == ElementType::F16 ? APFloat::IEEEhalf() : APFloat::BFloat(),
                  APFloat::rmNearestTiesToEven, &inexact);
  return integer(registerType(type), rounded.bitcastToAPInt().getSExtValue());
}

Value NodeEmitter::emit(const LoopKernel &kernel, NodeId id, ValueRange operands) {
  const Node &node = kernel.nodes[id];
  if (node.opcode == Opcode::Constant)
    return constant(node.type, node.bits);
  ElementType operandType = kernel.nodes[node.operands.back()].type;
  if (node.opcode == Opcode::Cast)
    return cast(operands[0], operandType, node.type);
  return apply(node.opcode, operandType, operands);
}

Value NodeEmitter::apply(Opcode opcode, ElementType type, ValueRange operands) {
  int64_t lanes = kScalar;
  for (Value operand : operands)
    lanes = std::max(lanes, lanesOf(operand));
  auto shaped = llvm::map_to_vector(operands, [&](Value value) { return broadcast(value, lanes); });
  if (opcode == Opcode::Select)
    return arith::SelectOp::create(b, operands[0], shaped[1], shaped[2]);
  return isFloat(type) ? applyFloat(opcode, type, shaped) : applyInteger(opcode, shaped);
}

Value NodeEmitter::applyFloat(Opcode opcode, ElementType type, ValueRange operands) {
  Value x = operands.front();
  Value y = operands.back();
  switch (opcode) {
  case Opcode::Eq:
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, y);
  case Opcode::Ne:
    return arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, x, y);
  case Opcode::Lt:
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, y);
  case Opcode::Le:
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, x, y);
  case Opcode::Neg:
    return arith::NegFOp::create(b, x);
  case Opcode::Abs:
    return math::AbsFOp::create(b, x);
  case Opcode::Add:
    return arith::AddFOp::create(b, x, y);
  case Opcode::Sub:
    return arith::SubFOp::create(b, x, y);
  case Opcode::Mul:
    return arith::MulFOp::create(b, x, y);
  case Opcode::Div:
    return arith::DivFOp::create(b, x, y);
  case Opcode::Max:
    return arith::MaximumFOp::create(b, x, y);
  case Opcode::Min:
    return arith::MinimumFOp::create(b, x, y);
  case Opcode::Sqrt:
    return math::SqrtOp::create(b, x);
  case Opcode::Rsqrt:
    return arith::DivFOp::create(b, real(x.getType(), 1), math::SqrtOp::create(b, x));
  case Opcode::Sigmoid:
    return sigmoid(type, x);
  case Opcode::Floor:
    return math::FloorOp::create(b, x);
  case Opcode::Ceil:
    return math::CeilOp::create(b, x);
  case Opcode::RoundEven:
    return math::RoundEvenOp::create(b, x);
  default:
    return callPerLane(
        options.mathPrefix + libraryName(opcode) + (type == ElementType::F32 ? "f" : ""), operands);
  }
}

Value NodeEmitter::sigmoid(ElementType type, Value x) {
  // With the exponential of -|x| nothing overflows, so tiny results keep their digits.
  Value one = real(x.getType(), 1);
  Value decay = apply(Opcode::Exp, type, apply(Opcode::Neg, type, apply(Opcode::Abs, type, x)));
  Value negative = apply(Opcode::Lt, type, {x, real(x.getType(), 0)});
  return arith::DivFOp::create(b, arith::SelectOp::create(b, negative, decay, one),
                               arith::AddFOp::create(b, one, decay));
}

Value NodeEmitter::applyInteger(Opcode opcode, ValueRange operands) {
  Value x = operands.front();
  Value y = operands.back();
  switch (opcode) {
  case Opcode::Eq:
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, y);
  case Opcode::Ne:
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x, y);
  case Opcode::Lt:
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, x, y);
  case Opcode::Le:
    return arith::CmpIOp::create(b, arith::CmpIPredicate::sle, x, y);
  case Opcode::Neg:
    return arith::SubIOp::create(b, integer(x.getType(), 0), x);
  case Opcode::Abs:
    return math::AbsIOp::create(b, x);
  case Opcode::Add:
    return arith::AddIOp::create(b, x, y);
  case Opcode::Sub:
    return arith::SubIOp::create(b, x, y);
  case Opcode::Mul:
    return arith::MulIOp::create(b, x, y);
  case Opcode::Div:
    return arith::DivSIOp::create(b, x, y);
  case Opcode::Rem:
    return arith::RemSIOp::create(b, x, y);
  case Opcode::Max:
    return arith::MaxSIOp::create(b, x, y);
  case Opcode::Min:
    return arith::MinSIOp::create(b, x, y);
  case Opcode::And:
    return arith::AndIOp::create(b, x, y);
  case Opcode::Or:
    return arith::OrIOp::create(b, x, y);
  case Opcode::Xor:
    return arith::XOrIOp::create(b, x, y);
  case Opcode::ShiftLeft:
    return arith::ShLIOp::create(b, x, y);
  case Opcode::ShiftRight:
    return arith::ShRUIOp::create(b, x, y);
  default:
    llvm_unreachable("not an opcode on integers");
  }
}

Value NodeEmitter::identity(Reduction reduction, ElementType type, int64_t lanes) {
  Type shaped = withLanes(registerType(type), lanes);
  if (type == ElementType::I1)
    return integer(shaped, reduction == Reduction::Prod || reduction == Reduction::Min);
  if (reduction == Reduction::Sum || reduction == Reduction::Prod) {
    int neutral = reduction == Reduction::Prod ? 1 : 0;
    return isFloat(type) ? real(shaped, neutral) : integer(shaped, neutral);
  }
  if (isFloat(type))
    return real(shaped, reduction == Reduction::Max ? -HUGE_VAL : HUGE_VAL);
  return integer(shaped, reduction == Reduction::Max ? Range::of(type).low : Range::of(type).high);
}

Value NodeEmitter::combine(Reduction reduction, ElementType type, Value lhs, Value rhs) {
  return apply(getCombiningOpcode(reduction, type), type, {lhs, rhs});
}

Value NodeEmitter::accumulate(ElementType type, Value old, Value value) {
  ElementType wide = computeType(type);
  Value wideOld = cast(old, type, wide);
  return cast(combine(Reduction::Sum, wide, wideOld, cast(value, type, wide)), wide, type);
}

Value NodeEmitter::callPerLane(const std::string &name, ValueRange operands) {
  auto parameters =
      llvm::map_to_vector(operands, [](Value value) { return getElementTypeOrSelf(value); });
  auto function =
      declarePureFunction(b, name, LLVM::LLVMFunctionType::get(parameters[0], parameters));
  int64_t lanes = lanesOf(operands[0]);
  if (lanes == kScalar)
    return LLVM::CallOp::create(b, function, operands).getResult();
  Value result = operands[0];
  for (int64_t lane = 0; lane < lanes; ++lane) {
    auto arguments = llvm::map_to_vector(
        operands, [&](Value value) -> Value { return vector::ExtractOp::create(b, value, lane); });
    Value element = LLVM::CallOp::create(b, function, arguments).getResult();
    result = vector::InsertOp::create(b, element, result, lane);
  }
  return result;
}

} // namespace meshfuse::codegen
