// Between integer nodes and affine indices. What stays affine becomes a stride, and so a vector
// access; a term that varies makes the access a gather.

#include "Graph.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace meshfuse::codegen {
namespace {

/// How many levels of arithmetic `asIndex` opens. Shared operands are visited once for each use.
constexpr int kIndexDepth = 8;
/// Larger factors stay inside their nodes, so that no stride overflows.
constexpr Range kSmallFactors = {-(int64_t{1} << 15), int64_t{1} << 15};
/// A loop is cut for the sake of a mask only into whole vectors.
constexpr int64_t kVectorLanes = 16;

} // namespace

Affine Graph::variable(size_t dim) const {
  Affine affine;
  if (loopDims[dim].extent > 1) {
    affine.strides.resize(dim);
    affine.strides.push_back(1);
  }
  return affine;
}

Affine Graph::term(NodeId id) const {
  if (std::optional<int64_t> known = integerValue(id))
    return {*known};
  if (allNodes[id].opcode == Opcode::Index)
    return allNodes[id].address;
  return {.terms = {{id, 1}}};
}

NodeId Graph::valueOf(const Affine &affine) {
  if (isConstant(affine))
    return constant(ElementType::I64, affine.constant);
  if (!affine.terms.empty() && affine == term(affine.terms[0].first))
    return affine.terms[0].first;
  return intern({.opcode = Opcode::Index, .type = ElementType::I64, .address = affine},
                rangeOf(affine));
}

Range Graph::rangeOf(const Affine &affine) const {
  return Range::of(affine, loopDims, [&](NodeId term) { return facts[term].range; });
}

/// The result equals the node but for the wrapping of the node's own type.
Affine Graph::congruentAffine(NodeId id, int depth) {
  Node node = allNodes[id];
  auto operand = [&](size_t position) {
    return congruentAffine(node.operands[position], depth - 1);
  };
  auto isSmall = [](const Affine &factor) {
    return isConstant(factor) && kSmallFactors.contains({factor.constant, factor.constant});
  };
  if (depth > 0 && node.opcode == Opcode::Add)
    return operand(0) + operand(1);
  if (depth > 0 && node.opcode == Opcode::Sub)
    return operand(0) - operand(1);
  if (depth > 0 && node.opcode == Opcode::Neg)
    return operand(0) * -1;
  if (depth > 0 && node.opcode == Opcode::Mul) {
    Affine lhs = operand(0);
    Affine rhs = operand(1);
    if (isSmall(lhs) || isSmall(rhs))
      return isSmall(lhs) ? rhs * lhs.constant : lhs * rhs.constant;
  }
  if (depth > 0 && node.opcode == Opcode::Cast) {
    ElementType from = typeOf(node.operands[0]);
    if (!isFloat(from) && from != ElementType::I1) {
      Affine source = operand(0);
      if (byteWidth(from) > byteWidth(node.type) || Range::of(from).contains(rangeOf(source)))
        return source;
    }
  }
  return term(cast(id, ElementType::I64));
}

Affine Graph::asIndex(NodeId id, int64_t size) {
  Affine opened = congruentAffine(id, kIndexDepth);
  Range range = rangeOf(opened);
  bool isExact = false;
  if (typeOf(id) == ElementType::I64) {
    // A product that wraps cannot be divided again, as a reshape may do.
    isExact = range != Range{} || llvm::all_of(opened.terms, [](auto term) {
                return term.second == 1 || term.second == -1;
              });
  } else {
    // It may overflow, as long as it never wraps far enough to come back into range.
    int64_t period = int64_t{1} << (8 * byteWidth(typeOf(id)));
    isExact = size <= period / 2 && Range{size - period, period - 1}.contains(range);
  }
  return isExact ? opened : term(cast(id, ElementType::I64));
}

/// An I64 node that is inside `size` just where `index` is. It leaves the last loop out if that
/// never crosses an end, so that the lanes of a vector share one test.
NodeId Graph::valueToTest(const Affine &index, int64_t size) {
  if (loopDims.empty() || index.strides.size() < loopDims.size() || index.strides.back() != 1 ||
      rangeOf(index) == Range{})
    return valueOf(index);
  size_t last = loopDims.size() - 1;
  Affine rest = index - variable(last);
  int64_t block = std::gcd(size, rest.constant % size);
  for (int64_t stride : rest.strides)
    block = std::gcd(block, stride % size);
  for (auto [node, coefficient] : rest.terms)
    block = std::gcd(block, coefficient % size);
  if (loopDims[last].extent <= block)
    return valueOf(rest);
  if (block = std::gcd(block, loopDims[last].extent); block % kVectorLanes == 0)
    costlyNodes[valueOf(index)] = LoopSplit{last, block};
  return valueOf(index);
}

NodeId Graph::isInside(const Affine &index, int64_t size) {
  if (size == 0)
    return boolean(false);
  NodeId value = valueToTest(index, size);
  NodeId fromStart = binary(Opcode::Le, constant(ElementType::I64, 0), value);
  NodeId beforeEnd = binary(Opcode::Lt, value, constant(ElementType::I64, size));
  return binary(Opcode::And, fromStart, beforeEnd);
}

/// After the split, the major dimension's stride is a multiple of `divisor`.
std::optional<LoopSplit> Graph::findSplit(const Affine &dividend, int64_t divisor) const {
  for (size_t dim = 0; dim < dividend.strides.size(); ++dim) {
    int64_t period = divisor / std::gcd(divisor, dividend.strides[dim] % divisor);
    int64_t extent = loopDims[dim].extent;
    if (period > 1 && period < extent && extent % period == 0)
      return LoopSplit{dim, period};
  }
  return std::nullopt;
}

std::pair<Affine, Affine> Graph::divide(const Affine &dividend, int64_t divisor) {
  auto [quotient, rest] = separateMultiples(dividend, divisor);
  Range range = rangeOf(rest);
  if (Range{0, divisor - 1}.contains(range))
    return {quotient, rest};
  // Div rounds towards zero, and only the whole dividend is known not to be negative.
  if (range.low < 0) {
    quotient = {};
    rest = dividend;
  }
  NodeId restValue = valueOf(rest);
  NodeId division = binary(Opcode::Div, restValue, constant(ElementType::I64, divisor));
  costlyNodes[division] = findSplit(rest, divisor);
  // The remainder is no node of its own, so an address that joins the two again cancels the Div.
  return {quotient + term(division), rest - term(division) * divisor};
}

} // namespace meshfuse::codegen
