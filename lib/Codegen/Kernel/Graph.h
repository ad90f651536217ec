// The nodes of a loop kernel while it is built. Asking for a node twice gives the same one, and
// whatever constants and the ranges of integers decide is folded away.

#ifndef MESHFUSE_LIB_CODEGEN_KERNEL_GRAPH_H
#define MESHFUSE_LIB_CODEGEN_KERNEL_GRAPH_H

#include "Affine.h"

#include "meshfuse/Codegen/Emit/Range.h"
#include "meshfuse/Codegen/Opcodes.h"

#include <map>
#include <optional>

namespace meshfuse::codegen {

/// Cutting loop dimension `dim` into two, of which the minor one has `minorExtent`.
struct LoopSplit {
  size_t dim = 0;
  int64_t minorExtent = 0;
};

class Graph {
public:
  explicit Graph(std::vector<LoopDim> dims) : loopDims(std::move(dims)) {}

  const std::vector<LoopDim> &dims() const { return loopDims; }
  const std::vector<Node> &nodes() const { return allNodes; }
  ElementType typeOf(NodeId id) const { return allNodes[id].type; }
  /// The product of the inner extents.
  int64_t rowLength() const;
  bool variesInRow(NodeId id) const { return facts[id].variesInRow; }
  bool variesInRow(const Affine &affine) const;

  /// `value` in any type: wrapped to an integer type, and rounded to a float type.
  NodeId constant(ElementType type, int64_t value);
  /// `value` rounded to a float type.
  NodeId real(ElementType type, double value);
  NodeId boolean(bool value) { return constant(ElementType::I1, value ? 1 : 0); }
  NodeId identity(Reduction reduction, ElementType type);
  /// The value of an integer constant.
  std::optional<int64_t> integerValue(NodeId id) const;

  /// Launch argument `slot`, which is at most `limit`.
  NodeId origin(int32_t slot, int64_t limit);
  /// Zero where `guard` is false.
  NodeId load(int32_t buffer, ElementType type, Affine address, NodeId guard);
  NodeId cast(NodeId value, ElementType type);
  /// `value` in the type that computes with it.
  NodeId widen(NodeId value) { return cast(value, computeType(typeOf(value))); }
  NodeId select(NodeId condition, NodeId onTrue, NodeId onFalse);
  NodeId unary(Opcode opcode, NodeId value);
  /// Any opcode with two operands, comparisons included.
  NodeId binary(Opcode opcode, NodeId lhs, NodeId rhs);
  /// The `reduction` of two values.
  NodeId combine(Reduction reduction, NodeId lhs, NodeId rhs);
  /// A Reduce or a Scan. A row of fewer than two elements needs neither.
  NodeId overRow(Opcode opcode, Reduction reduction, NodeId value);

  // Index arithmetic, in Indices.cpp.

  /// The variable of loop dimension `dim`.
  Affine variable(size_t dim) const;
  /// The I64 node `id` as a term, and `affine` as an I64 node.
  Affine term(NodeId id) const;
  NodeId valueOf(const Affine &affine);
  /// Everything, if `affine` may overflow.
  Range rangeOf(const Affine &affine) const;
  /// An integer node as an index into `size` elements, with its arithmetic laid open. Where the
  /// node is out of range, so is the result.
  Affine asIndex(NodeId id, int64_t size);
  /// The I1 node for `0 <= index < size`.
  NodeId isInside(const Affine &index, int64_t size);
  /// The quotient and the remainder, wherever `dividend` is not negative.
  std::pair<Affine, Affine> divide(const Affine &dividend, int64_t divisor);
  /// The nodes that `divide` could not do without, and those that make `isInside` differ between
  /// lanes needlessly. Each comes with a split that might remove it.
  const std::map<NodeId, std::optional<LoopSplit>> &costly() const { return costlyNodes; }

private:
  struct Facts {
    Range range;
    bool variesInRow = false;
  };

  NodeId intern(Node node, std::optional<Range> range = std::nullopt);
  std::optional<NodeId> foldComparison(Opcode opcode, NodeId lhs, NodeId rhs);
  std::optional<NodeId> foldIntegers(Opcode opcode, NodeId lhs, NodeId rhs);
  NodeId valueToTest(const Affine &index, int64_t size);
  Affine congruentAffine(NodeId id, int depth);
  std::optional<LoopSplit> findSplit(const Affine &dividend, int64_t divisor) const;

  std::vector<LoopDim> loopDims;
  std::vector<Node> allNodes;
  std::vector<Facts> facts;
  std::map<Node, NodeId> ids;
  std::map<NodeId, std::optional<LoopSplit>> costlyNodes;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_KERNEL_GRAPH_H
