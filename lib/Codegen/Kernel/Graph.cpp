// Folding here serves the choice of a strategy, which reads masks and addresses. Arithmetic on
// float constants is left to LLVM.

#include "Graph.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <limits>

namespace meshfuse::codegen {
namespace {

const llvm::fltSemantics &semanticsOf(ElementType type) {
  switch (type) {
  case ElementType::F64:
    return llvm::APFloat::IEEEdouble();
  case ElementType::F32:
    return llvm::APFloat::IEEEsingle();
  case ElementType::F16:
    return llvm::APFloat::IEEEhalf();
  default:
    return llvm::APFloat::BFloat();
  }
}

/// Wraps, so the low bits are right for every width.
std::optional<uint64_t> evaluate(Opcode opcode, uint64_t lhs, uint64_t rhs) {
  switch (opcode) {
  case Opcode::Add:
    return lhs + rhs;
  case Opcode::Sub:
    return lhs - rhs;
  case Opcode::Mul:
    return lhs * rhs;
  case Opcode::And:
    return lhs & rhs;
  case Opcode::Or:
    return lhs | rhs;
  case Opcode::Xor:
    return lhs ^ rhs;
  default:
    return std::nullopt;
  }
}

} // namespace

int64_t Graph::rowLength() const {
  int64_t length = 1;
  for (LoopDim dim : loopDims)
    length *= dim.inner ? dim.extent : 1;
  return length;
}

bool Graph::variesInRow(const Affine &affine) const {
  for (size_t dim = 0; dim < affine.strides.size(); ++dim)
    if (affine.strides[dim] != 0 && loopDims[dim].inner)
      return true;
  return llvm::any_of(affine.terms, [&](auto term) { return variesInRow(term.first); });
}

NodeId Graph::intern(Node node, std::optional<Range> range) {
  auto [entry, isNew] = ids.try_emplace(node, static_cast<NodeId>(allNodes.size()));
  if (!isNew)
    return entry->second;
  bool varies = node.opcode == Opcode::Scan || variesInRow(node.address) ||
                llvm::any_of(node.operands, [&](NodeId operand) { return variesInRow(operand); });
  facts.push_back({range.value_or(Range::of(node.type)), varies && node.opcode != Opcode::Reduce});
  allNodes.push_back(std::move(node));
  return entry->second;
}

NodeId Graph::constant(ElementType type, int64_t value) {
  if (isFloat(type)) {
    // By way of a double, a large value would be rounded twice.
    llvm::APFloat rounded(semanticsOf(type));
    rounded.convertFromAPInt(llvm::APInt(64, value, /*isSigned=*/true), /*IsSigned=*/true,
                             llvm::APFloat::rmNearestTiesToEven);
    return real(type, rounded.convertToDouble());
  }
  value = type == ElementType::I1 ? (value != 0 ? 1 : 0)
                                  : llvm::SignExtend64(value, 8 * byteWidth(type));
  return intern({.opcode = Opcode::Constant, .type = type, .bits = value}, Range{value, value});
}

NodeId Graph::real(ElementType type, double value) {
  llvm::APFloat rounded(value);
  bool losesInfo = false;
  rounded.convert(semanticsOf(type), llvm::APFloat::rmNearestTiesToEven, &losesInfo);
  auto bits = std::bit_cast<int64_t>(rounded.convertToDouble());
  return intern({.opcode = Opcode::Constant, .type = type, .bits = bits});
}

NodeId Graph::identity(Reduction reduction, ElementType type) {
  if (reduction == Reduction::Sum || reduction == Reduction::Prod)
    return constant(type, reduction == Reduction::Sum ? 0 : 1);
  bool lowest = reduction == Reduction::Max;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (isFloat(type))
    return real(type, lowest ? -kInfinity : kInfinity);
  return constant(type, lowest ? Range::of(type).low : Range::of(type).high);
}

std::optional<int64_t> Graph::integerValue(NodeId id) const {
  const Node &node = allNodes[id];
  if (node.opcode != Opcode::Constant || isFloat(node.type))
    return std::nullopt;
  return node.bits;
}

NodeId Graph::origin(int32_t slot, int64_t limit) {
  return intern({.opcode = Opcode::Origin, .type = ElementType::I64, .slot = slot},
                Range{0, limit});
}

NodeId Graph::load(int32_t buffer, ElementType type, Affine address, NodeId guard) {
  if (integerValue(guard) == 0)
    return constant(type, 0);
  Node node{.opcode = Opcode::Load, .type = type, .address = std::move(address), .slot = buffer};
  if (!integerValue(guard))
    node.operands = {guard};
  return intern(std::move(node));
}

NodeId Graph::cast(NodeId value, ElementType type) {
  const Node &source = allNodes[value];
  if (source.type == type)
    return value;
  if (std::optional<int64_t> known = integerValue(value))
    return constant(type, *known);
  if (source.opcode == Opcode::Constant && isFloat(type))
    return real(type, std::bit_cast<double>(source.bits));
  bool undoesWidening = source.opcode == Opcode::Cast && typeOf(source.operands[0]) == type &&
                        isFloat(source.type) == isFloat(type) &&
                        byteWidth(source.type) > byteWidth(type);
  if (undoesWidening)
    return source.operands[0];
  bool keepsValue =
      !isFloat(source.type) && !isFloat(type) && Range::of(type).contains(facts[value].range);
  return intern({.opcode = Opcode::Cast, .type = type, .operands = {value}},
                keepsValue ? facts[value].range : Range::of(type));
}

NodeId Graph::select(NodeId condition, NodeId onTrue, NodeId onFalse) {
  if (std::optional<int64_t> known = integerValue(condition))
    return *known ? onTrue : onFalse;
  const Node &chosen = allNodes[onTrue];
  bool isMaskedAlready =
      chosen.opcode == Opcode::Load && chosen.operands == std::vector{condition} &&
      allNodes[onFalse].opcode == Opcode::Constant && allNodes[onFalse].bits == 0;
  if (onTrue == onFalse || isMaskedAlready)
    return onTrue;
  return intern(
      {.opcode = Opcode::Select, .type = chosen.type, .operands = {condition, onTrue, onFalse}});
}

NodeId Graph::unary(Opcode opcode, NodeId value) {
  return intern({.opcode = opcode, .type = typeOf(value), .operands = {value}});
}

std::optional<NodeId> Graph::foldComparison(Opcode opcode, NodeId lhs, NodeId rhs) {
  Range left = facts[lhs].range;
  Range right = facts[rhs].range;
  if (left.high < right.low)
    return boolean(opcode != Opcode::Eq);
  if (left.low > right.high)
    return boolean(opcode == Opcode::Ne);
  if (lhs == rhs)
    return boolean(opcode == Opcode::Eq || opcode == Opcode::Le);
  if (opcode == Opcode::Le && left.high == right.low)
    return boolean(true);
  if (opcode == Opcode::Lt && left.low == right.high)
    return boolean(false);
  return std::nullopt;
}

std::optional<NodeId> Graph::foldIntegers(Opcode opcode, NodeId lhs, NodeId rhs) {
  if (isComparison(opcode))
    return foldComparison(opcode, lhs, rhs);
  std::optional<int64_t> left = integerValue(lhs);
  std::optional<int64_t> right = integerValue(rhs);
  if (left && right)
    if (std::optional<uint64_t> result = evaluate(opcode, *left, *right))
      return constant(typeOf(lhs), static_cast<int64_t>(*result));
  if (typeOf(lhs) != ElementType::I1 || (opcode != Opcode::And && opcode != Opcode::Or))
    return std::nullopt;
  int64_t neutral = opcode == Opcode::And ? 1 : 0;
  if (left)
    return left == neutral ? rhs : lhs;
  if (right)
    return right == neutral ? lhs : rhs;
  return lhs == rhs ? std::optional(lhs) : std::nullopt;
}

NodeId Graph::binary(Opcode opcode, NodeId lhs, NodeId rhs) {
  if (!isFloat(typeOf(lhs)))
    if (std::optional<NodeId> folded = foldIntegers(opcode, lhs, rhs))
      return *folded;
  ElementType type = isComparison(opcode) ? ElementType::I1 : typeOf(lhs);
  std::optional<Range> range;
  if (int64_t divisor = integerValue(rhs).value_or(0); opcode == Opcode::Div && divisor > 0)
    range = Range{facts[lhs].range.low / divisor, facts[lhs].range.high / divisor};
  return intern({.opcode = opcode, .type = type, .operands = {lhs, rhs}}, range);
}

NodeId Graph::combine(Reduction reduction, NodeId lhs, NodeId rhs) {
  return binary(getCombiningOpcode(reduction, typeOf(lhs)), lhs, rhs);
}

NodeId Graph::overRow(Opcode opcode, Reduction reduction, NodeId value) {
  if (rowLength() < 2)
    return rowLength() == 1 ? value : identity(reduction, typeOf(value));
  return intern(
      {.opcode = opcode, .type = typeOf(value), .operands = {value}, .reduction = reduction});
}

} // namespace meshfuse::codegen
