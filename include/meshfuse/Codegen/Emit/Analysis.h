// What both back halves need to know about a LoopKernel before they choose a strategy.
//
// A row is computed in passes over the inner dimensions. Each pass finishes every Reduce whose
// operand needs only the results of earlier passes: softmax has two, and then the stores.

#ifndef MESHFUSE_CODEGEN_EMIT_ANALYSIS_H
#define MESHFUSE_CODEGEN_EMIT_ANALYSIS_H

#include "meshfuse/Codegen/LoopKernel.h"

#include <functional>
#include <optional>
#include <span>

namespace meshfuse::codegen {

/// Bit `d` stands for dimension `d`.
using DimSet = uint64_t;

constexpr DimSet dimBit(int dim) { return DimSet{1} << dim; }

/// How an address changes when one dimension advances by one.
enum class Movement : uint8_t {
  Invariant,
  /// By one element.
  Contiguous,
  /// By `strides[dim]`, which may be negative.
  Strided,
  /// Through one of its terms.
  DataDependent,
};

/// `max = Reduce max value` and `sum = Reduce sum Exp(value - max)`. One pass can compute both, by
/// rescaling the sum when the maximum grows. It must give a NaN sum if `max` ends as an infinity.
struct SoftmaxStatistics {
  NodeId value = kNoNode;
  NodeId max = kNoNode;
  NodeId exp = kNoNode;
  NodeId sum = kNoNode;
};

/// The nodes that `node` reads: its operands, then the terms of its address.
std::vector<NodeId> inputsOf(const Node &node);
/// The nodes that `store` reads: its value, its mask, and the terms of its address.
std::vector<NodeId> inputsOf(const Store &store);
/// The inputs of all `stores`.
std::vector<NodeId> rootsOf(std::span<const Store> stores);

class KernelAnalysis {
public:
  /// `kernel` must outlive the analysis.
  explicit KernelAnalysis(const LoopKernel &kernel);

  const LoopKernel &kernel() const { return subject; }
  const Node &node(NodeId id) const { return subject.nodes[id]; }

  /// In the kernel's order.
  const std::vector<int> &outerDims() const { return outer; }
  const std::vector<int> &innerDims() const { return inner; }
  DimSet innerSet() const { return innerBits; }
  /// The products of the outer and of the inner extents.
  int64_t rowCount() const;
  int64_t rowLength() const;

  /// The dimensions that a value changes with. A Scan changes with the inner dimension.
  DimSet dimsOf(NodeId id) const { return dims[id]; }
  DimSet dimsOf(const Affine &address) const;
  bool dependsOn(NodeId id, int dim) const { return dims[id] & dimBit(dim); }
  bool variesInRow(NodeId id) const { return dims[id] & innerBits; }

  /// The number of passes that must finish before the value is known. Pass `p` computes the
  /// Reduce nodes of phase `p + 1`.
  int phaseOf(NodeId id) const { return phases[id]; }
  int phaseOf(const Store &store) const;
  /// For each pass, its Reduce nodes. Empty if the kernel has none.
  const std::vector<std::vector<NodeId>> &passes() const { return reductions; }
  std::optional<NodeId> scan() const { return scanNode; }
  const std::vector<SoftmaxStatistics> &softmaxes() const { return statistics; }
  /// Whether a node is a Reduce that sums a Mul of floats, and so may use fused multiply-adds.
  bool isDotProduct(NodeId id) const;

  /// `roots` and all that they read, ascending, which is an order to compute them in. A node for
  /// which `isKnown` holds is left out and not looked into.
  std::vector<NodeId> neededBy(std::span<const NodeId> roots,
                               const std::function<bool(NodeId)> &isKnown) const;
  /// The same, where nothing is known.
  std::vector<NodeId> neededBy(std::span<const NodeId> roots) const;

  Movement movementOf(const Affine &address, int dim) const;
  /// A number that always divides an I64 node; 0 if the node is always 0.
  int64_t multipleOf(NodeId id) const { return multiples[id]; }
  /// A number that divides `address` wherever dimension `dim` is a multiple of `step`; 0 if the
  /// address is always 0 there.
  int64_t multipleOf(const Affine &address, int dim, int64_t step) const;

private:
  int64_t findMultiple(const Node &node) const;
  std::optional<SoftmaxStatistics> matchSoftmax(NodeId sum) const;

  const LoopKernel &subject;
  std::vector<int> outer;
  std::vector<int> inner;
  DimSet innerBits = 0;
  std::vector<DimSet> dims;
  std::vector<int> phases;
  std::vector<int64_t> multiples;
  std::vector<std::vector<NodeId>> reductions;
  std::optional<NodeId> scanNode;
  std::vector<SoftmaxStatistics> statistics;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_EMIT_ANALYSIS_H
