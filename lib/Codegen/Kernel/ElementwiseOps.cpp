// Elementwise ops as nodes. Corner cases are spelled out here, so the back halves meet none.

#include "ElementEmitter.h"

#include <numbers>

namespace meshfuse::codegen {
namespace {

/// The opcode of an op that is one node for all its types.
std::optional<Opcode> getPlainOpcode(mlir::Operation *op) {
  const std::pair<mlir::TypeID, Opcode> opcodes[] = {
      {mlir::TypeID::get<NegOp>(), Opcode::Neg},
      {mlir::TypeID::get<AbsOp>(), Opcode::Abs},
      {mlir::TypeID::get<FloorOp>(), Opcode::Floor},
      {mlir::TypeID::get<CeilOp>(), Opcode::Ceil},
      {mlir::TypeID::get<RoundOp>(), Opcode::RoundEven},
      {mlir::TypeID::get<SqrtOp>(), Opcode::Sqrt},
      {mlir::TypeID::get<RsqrtOp>(), Opcode::Rsqrt},
      {mlir::TypeID::get<ExpOp>(), Opcode::Exp},
      {mlir::TypeID::get<Expm1Op>(), Opcode::Expm1},
      {mlir::TypeID::get<LogOp>(), Opcode::Log},
      {mlir::TypeID::get<Log1pOp>(), Opcode::Log1p},
      {mlir::TypeID::get<TanhOp>(), Opcode::Tanh},
      {mlir::TypeID::get<ErfOp>(), Opcode::Erf},
      {mlir::TypeID::get<SigmoidOp>(), Opcode::Sigmoid},
      {mlir::TypeID::get<SinOp>(), Opcode::Sin},
      {mlir::TypeID::get<CosOp>(), Opcode::Cos},
      {mlir::TypeID::get<AddOp>(), Opcode::Add},
      {mlir::TypeID::get<SubOp>(), Opcode::Sub},
      {mlir::TypeID::get<MulOp>(), Opcode::Mul},
      {mlir::TypeID::get<PowOp>(), Opcode::Pow},
      {mlir::TypeID::get<MaxOp>(), Opcode::Max},
      {mlir::TypeID::get<MinOp>(), Opcode::Min},
      {mlir::TypeID::get<AndOp>(), Opcode::And},
      {mlir::TypeID::get<OrOp>(), Opcode::Or},
      {mlir::TypeID::get<XorOp>(), Opcode::Xor}};
  for (auto [id, opcode] : opcodes)
    if (id == op->getName().getTypeID())
      return opcode;
  return std::nullopt;
}

NodeId emitSign(Graph &graph, NodeId x) {
  ElementType type = graph.typeOf(x);
  NodeId zero = graph.constant(type, 0);
  NodeId isNegative = graph.binary(Opcode::Lt, x, zero);
  NodeId isPositive = graph.binary(Opcode::Lt, zero, x);
  NodeId rest = graph.select(isNegative, graph.constant(type, -1), x);
  return graph.select(isPositive, graph.constant(type, 1), rest);
}

NodeId scale(Graph &graph, NodeId x, double factor) {
  return graph.binary(Opcode::Mul, x, graph.real(graph.typeOf(x), factor));
}

NodeId offset(Graph &graph, NodeId x, double addend) {
  return graph.binary(Opcode::Add, x, graph.real(graph.typeOf(x), addend));
}

NodeId emitGelu(Graph &graph, NodeId x) {
  NodeId erf = graph.unary(Opcode::Erf, scale(graph, x, std::numbers::sqrt2 / 2));
  NodeId half = scale(graph, x, 0.5);
  return graph.binary(Opcode::Mul, half, offset(graph, erf, 1));
}

/// `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which is cheaper and does not cancel for negative `u`.
NodeId emitGeluTanh(Graph &graph, NodeId x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  NodeId square = graph.binary(Opcode::Mul, x, x);
  NodeId twiceU =
      graph.binary(Opcode::Mul, x, offset(graph, scale(graph, square, kCubic), kLinear));
  return graph.binary(Opcode::Mul, x, graph.unary(Opcode::Sigmoid, twiceU));
}

/// The integer divisors 0 and -1, which may trap, are replaced by 1 and answered apart.
NodeId emitDivision(Graph &graph, Opcode opcode, NodeId a, NodeId b) {
  ElementType type = graph.typeOf(a);
  if (isFloat(type))
    return graph.binary(opcode, a, b);
  NodeId minusOne = graph.constant(type, -1);
  NodeId byZero = graph.binary(Opcode::Eq, b, graph.constant(type, 0));
  NodeId byMinusOne = graph.binary(Opcode::Eq, b, minusOne);
  NodeId mayTrap = graph.binary(Opcode::Or, byZero, byMinusOne);
  NodeId result = graph.binary(opcode, a, graph.select(mayTrap, graph.constant(type, 1), b));
  if (opcode == Opcode::Rem)
    return graph.select(byZero, a, result);
  return graph.select(byZero, minusOne,
                      graph.select(byMinusOne, graph.unary(Opcode::Neg, a), result));
}

NodeId emitShift(Graph &graph, Opcode opcode, NodeId a, NodeId count) {
  ElementType type = graph.typeOf(a);
  NodeId masked = graph.binary(Opcode::And, count, graph.constant(type, 8 * byteWidth(type) - 1));
  NodeId isBelowWidth = graph.binary(Opcode::Eq, masked, count);
  NodeId shifted = graph.binary(opcode, a, masked);
  return graph.select(isBelowWidth, shifted, graph.constant(type, 0));
}

NodeId emitCompare(Graph &graph, Predicate predicate, NodeId a, NodeId b) {
  if (graph.typeOf(a) == ElementType::I1) {
    a = graph.cast(a, ElementType::I8);
    b = graph.cast(b, ElementType::I8);
  }
  switch (predicate) {
  case Predicate::Eq:
    return graph.binary(Opcode::Eq, a, b);
  case Predicate::Ne:
    return graph.binary(Opcode::Ne, a, b);
  case Predicate::Lt:
    return graph.binary(Opcode::Lt, a, b);
  case Predicate::Le:
    return graph.binary(Opcode::Le, a, b);
  case Predicate::Gt:
    return graph.binary(Opcode::Lt, b, a);
  case Predicate::Ge:
    return graph.binary(Opcode::Le, b, a);
  }
  llvm_unreachable("unknown predicate");
}

/// `x` holds the widened operands, and the result is not rounded yet.
NodeId emitArithmetic(Graph &graph, mlir::Operation *op, llvm::ArrayRef<NodeId> x) {
  if (std::optional<Opcode> opcode = getPlainOpcode(op))
    return x.size() == 1 ? graph.unary(*opcode, x[0]) : graph.binary(*opcode, x[0], x[1]);
  if (auto compare = llvm::dyn_cast<CompareOp>(op))
    return emitCompare(graph, compare.getPredicate(), x[0], x[1]);
  if (llvm::isa<DivOp, RemOp>(op))
    return emitDivision(graph, llvm::isa<DivOp>(op) ? Opcode::Div : Opcode::Rem, x[0], x[1]);
  if (llvm::isa<ShiftLeftOp, ShiftRightOp>(op))
    return emitShift(graph, llvm::isa<ShiftLeftOp>(op) ? Opcode::ShiftLeft : Opcode::ShiftRight,
                     x[0], x[1]);
  if (llvm::isa<NotOp>(op))
    return graph.binary(Opcode::Xor, x[0], graph.constant(graph.typeOf(x[0]), -1));
  if (llvm::isa<SignOp>(op))
    return emitSign(graph, x[0]);
  return llvm::isa<GeluOp>(op) ? emitGelu(graph, x[0]) : emitGeluTanh(graph, x[0]);
}

} // namespace

NodeId emitElementwiseOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element) {
  if (!getPlainOpcode(op) && !llvm::isa<CastOp, SelectOp, CompareOp, DivOp, RemOp, ShiftLeftOp,
                                        ShiftRightOp, NotOp, SignOp, GeluOp, GeluTanhOp>(op))
    return kNoNode;
  Graph &graph = emitter.graph;
  ElementType type = elementTypeOf(op->getResult(0));
  llvm::SmallVector<NodeId, 3> operands;
  for (mlir::Value operand : op->getOperands())
    operands.push_back(emitter.get(operand, element));
  if (llvm::isa<CastOp>(op))
    return graph.cast(operands[0], type);
  if (llvm::isa<SelectOp>(op))
    return graph.select(operands[0], operands[1], operands[2]);
  // Rounding after every op makes a half result the same however the ops are fused.
  for (NodeId &operand : operands)
    operand = graph.widen(operand);
  return graph.cast(emitArithmetic(graph, op, operands), type);
}

} // namespace meshfuse::codegen
