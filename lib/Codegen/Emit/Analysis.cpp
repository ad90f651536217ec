// Nodes read only earlier nodes, so one sweep in order settles every property.

#include "meshfuse/Codegen/Emit/Analysis.h"

#include <algorithm>
#include <numeric>

namespace meshfuse::codegen {
namespace {

/// Larger multiples are of no use, and products of two of these cannot overflow.
constexpr int64_t kLargestMultiple = int64_t{1} << 30;

/// A divisor of `value` that is at most kLargestMultiple; 0 for 0.
int64_t smallDivisor(int64_t value) {
  if (value >= -kLargestMultiple && value <= kLargestMultiple)
    return std::abs(value);
  return std::gcd(value % kLargestMultiple, kLargestMultiple);
}

int64_t multipleOfProduct(int64_t lhs, int64_t rhs) {
  return smallDivisor(smallDivisor(lhs) * smallDivisor(rhs));
}

void appendTerms(const Affine &address, std::vector<NodeId> &nodes) {
  for (auto [term, coefficient] : address.terms)
    nodes.push_back(term);
}

int64_t productOfExtents(const LoopKernel &kernel, const std::vector<int> &dims) {
  int64_t product = 1;
  for (int dim : dims)
    product *= kernel.dims[dim].extent;
  return product;
}

} // namespace

std::vector<NodeId> inputsOf(const Node &node) {
  std::vector<NodeId> inputs = node.operands;
  appendTerms(node.address, inputs);
  return inputs;
}

std::vector<NodeId> inputsOf(const Store &store) {
  std::vector<NodeId> inputs = {store.value};
  if (store.mask != kNoNode)
    inputs.push_back(store.mask);
  appendTerms(store.address, inputs);
  return inputs;
}

std::vector<NodeId> rootsOf(std::span<const Store> stores) {
  std::vector<NodeId> roots;
  for (const Store &store : stores)
    std::ranges::copy(inputsOf(store), std::back_inserter(roots));
  return roots;
}

KernelAnalysis::KernelAnalysis(const LoopKernel &kernel) : subject(kernel) {
  for (int dim = 0; dim < std::ssize(kernel.dims); ++dim) {
    (kernel.dims[dim].inner ? inner : outer).push_back(dim);
    innerBits |= kernel.dims[dim].inner ? dimBit(dim) : 0;
  }
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node &current = node(id);
    DimSet varying = dimsOf(current.address);
    int phase = 0;
    for (NodeId input : inputsOf(current)) {
      varying |= dims[input];
      phase = std::max(phase, phases[input]);
    }
    if (current.opcode == Opcode::Reduce) {
      varying &= ~innerBits;
      reductions.resize(std::max<size_t>(reductions.size(), phase + 1));
      reductions[phase++].push_back(id);
      if (auto softmax = matchSoftmax(id))
        statistics.push_back(*softmax);
    } else if (current.opcode == Opcode::Scan) {
      varying |= innerBits;
      scanNode = id;
    }
    dims.push_back(varying);
    phases.push_back(phase);
    multiples.push_back(findMultiple(current));
  }
}

int64_t KernelAnalysis::rowCount() const { return productOfExtents(subject, outer); }

int64_t KernelAnalysis::rowLength() const { return productOfExtents(subject, inner); }

DimSet KernelAnalysis::dimsOf(const Affine &address) const {
  DimSet varying = 0;
  for (int dim = 0; dim < std::ssize(address.strides); ++dim)
    varying |= address.strides[dim] != 0 ? dimBit(dim) : 0;
  for (auto [term, coefficient] : address.terms)
    varying |= dims[term];
  return varying;
}

int KernelAnalysis::phaseOf(const Store &store) const {
  int phase = 0;
  for (NodeId input : inputsOf(store))
    phase = std::max(phase, phases[input]);
  return phase;
}

std::vector<NodeId> KernelAnalysis::neededBy(std::span<const NodeId> roots,
                                             const std::function<bool(NodeId)> &isKnown) const {
  std::vector<bool> wanted(subject.nodes.size());
  for (NodeId root : roots)
    wanted[root] = true;
  std::vector<NodeId> needed;
  for (auto id = static_cast<NodeId>(wanted.size()) - 1; id >= 0; --id) {
    if (!wanted[id] || isKnown(id))
      continue;
    needed.push_back(id);
    for (NodeId input : inputsOf(node(id)))
      wanted[input] = true;
  }
  std::ranges::reverse(needed);
  return needed;
}

std::vector<NodeId> KernelAnalysis::neededBy(std::span<const NodeId> roots) const {
  return neededBy(roots, [](NodeId) { return false; });
}

bool KernelAnalysis::isDotProduct(NodeId id) const {
  const Node &sum = node(id);
  return sum.opcode == Opcode::Reduce && sum.reduction == Reduction::Sum && isFloat(sum.type) &&
         node(sum.operands[0]).opcode == Opcode::Mul;
}

Movement KernelAnalysis::movementOf(const Affine &address, int dim) const {
  if (std::ranges::any_of(address.terms, [&](auto term) { return dependsOn(term.first, dim); }))
    return Movement::DataDependent;
  if (address.strides[dim] == 0)
    return Movement::Invariant;
  return address.strides[dim] == 1 ? Movement::Contiguous : Movement::Strided;
}

int64_t KernelAnalysis::multipleOf(const Affine &address, int dim, int64_t step) const {
  int64_t multiple = smallDivisor(address.constant);
  for (int other = 0; other < std::ssize(address.strides); ++other) {
    int64_t unit = other == dim ? step : 1;
    if (subject.dims[other].extent > unit)
      multiple = std::gcd(multiple, multipleOfProduct(address.strides[other], unit));
  }
  for (auto [term, coefficient] : address.terms)
    multiple = std::gcd(multiple, multipleOfProduct(multiples[term], coefficient));
  return multiple;
}

int64_t KernelAnalysis::findMultiple(const Node &node) const {
  if (node.type != ElementType::I64)
    return 1;
  auto operand = [&](size_t position) { return multiples[node.operands[position]]; };
  switch (node.opcode) {
  case Opcode::Constant:
    return smallDivisor(node.bits);
  case Opcode::Origin:
    return smallDivisor(subject.originMultiples[node.slot]);
  case Opcode::Index:
    return multipleOf(node.address, 0, 1);
  case Opcode::Select:
    return std::gcd(operand(1), operand(2));
  case Opcode::Add:
  case Opcode::Sub:
  case Opcode::Rem:
  case Opcode::Max:
  case Opcode::Min:
    return std::gcd(operand(0), operand(1));
  case Opcode::Mul:
    return multipleOfProduct(operand(0), operand(1));
  default:
    return 1;
  }
}

std::optional<SoftmaxStatistics> KernelAnalysis::matchSoftmax(NodeId sum) const {
  NodeId exp = node(sum).operands[0];
  if (node(sum).reduction != Reduction::Sum || node(exp).opcode != Opcode::Exp)
    return std::nullopt;
  const Node &shifted = node(node(exp).operands[0]);
  if (shifted.opcode != Opcode::Sub)
    return std::nullopt;
  NodeId value = shifted.operands[0];
  NodeId max = shifted.operands[1];
  if (node(max).opcode != Opcode::Reduce || node(max).reduction != Reduction::Max ||
      node(max).operands[0] != value)
    return std::nullopt;
  return SoftmaxStatistics{.value = value, .max = max, .exp = exp, .sum = sum};
}

} // namespace meshfuse::codegen
