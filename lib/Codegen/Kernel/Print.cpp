#include "meshfuse/Codegen/Kernel/Print.h"

#include "meshfuse/Support/Error.h"

#include <array>
#include <bit>
#include <charconv>

namespace meshfuse::codegen {
namespace {

constexpr std::array kOpcodeNames = {
    "constant", "origin", "index", "load", "reduce", "scan", "cast",       "select",      "eq",
    "ne",       "lt",     "le",    "neg",  "abs",    "add",  "sub",        "mul",         "div",
    "rem",      "max",    "min",   "and",  "or",     "xor",  "shift_left", "shift_right", "sqrt",
    "rsqrt",    "exp",    "expm1", "log",  "log1p",  "tanh", "erf",        "sigmoid",     "sin",
    "cos",      "pow",    "floor", "ceil", "round"};
static_assert(kOpcodeNames.size() == static_cast<size_t>(Opcode::RoundEven) + 1);

std::string describe(const Affine &affine) {
  std::string text;
  auto add = [&](int64_t factor, const std::string &name) {
    if (factor == 0)
      return;
    std::string digits = std::to_string(factor).substr(factor < 0 ? 1 : 0);
    text += text.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
    text += name.empty() ? digits : (digits == "1" ? name : concat(digits, " ", name));
  };
  for (size_t dim = 0; dim < affine.strides.size(); ++dim)
    add(affine.strides[dim], concat("d", dim));
  for (auto [node, coefficient] : affine.terms)
    add(coefficient, concat("%", node));
  add(affine.constant, "");
  return text.empty() ? "0" : text;
}

/// The fewest digits that give the constant back.
std::string describeConstant(const Node &node) {
  if (!isFloat(node.type))
    return std::to_string(node.bits);
  std::array<char, 32> digits;
  auto print = [&](auto value) {
    return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  };
  auto value = std::bit_cast<double>(node.bits);
  return node.type == ElementType::F64 ? print(value) : print(static_cast<float>(value));
}

/// What follows the name of the opcode.
std::string describeArguments(const Node &node, const LoopKernel &kernel) {
  std::string operands;
  for (NodeId operand : node.operands)
    operands += concat(operands.empty() ? "%" : ", %", operand);
  switch (node.opcode) {
  case Opcode::Constant:
    return describeConstant(node);
  case Opcode::Origin:
    return concat(node.slot, ", a multiple of ", kernel.originMultiples[node.slot]);
  case Opcode::Index:
    return describe(node.address);
  case Opcode::Load:
    return concat("b", node.slot, "[", describe(node.address), "]", operands.empty() ? "" : " if ",
                  operands);
  case Opcode::Reduce:
  case Opcode::Scan:
    return concat(nameOf(node.reduction), " ", operands);
  default:
    return operands;
  }
}

std::string describe(const Store &store) {
  return concat("b", store.buffer, "[", describe(store.address),
                store.accumulate ? "] += %" : "] = %", store.value,
                store.mask == kNoNode ? "" : concat(" if %", store.mask),
                store.perElement ? "" : " per row");
}

} // namespace

std::string toString(const LoopKernel &kernel) {
  std::string text = "loops";
  for (size_t dim = 0; dim < kernel.dims.size(); ++dim)
    text += concat(dim ? ", d" : " d", dim, " < ", kernel.dims[dim].extent,
                   kernel.dims[dim].inner ? " inner" : "");
  text +=
      concat(kernel.ordered ? "; ordered" : "", kernel.inPlace ? "; in place" : "", "\nbuffers");
  for (size_t slot = 0; slot < kernel.buffers.size(); ++slot)
    text += concat(slot ? ", b" : " b", slot, ": ", kernel.buffers[slot].elements, " x ",
                   nameOf(kernel.buffers[slot].type));
  text += "\n";
  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node &node = kernel.nodes[id];
    text += concat("%", id, " = ", kOpcodeNames[static_cast<size_t>(node.opcode)], " ",
                   describeArguments(node, kernel), " : ", nameOf(node.type), "\n");
  }
  for (const Store &store : kernel.stores)
    text += describe(store) + "\n";
  return text;
}

} // namespace meshfuse::codegen
