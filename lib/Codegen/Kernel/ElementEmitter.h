// Answers one question about a kernel's body: which node is this element of this tensor?
//
// An op answers it by asking the same of its operands, and the kernel's inputs answer with loads.
// So layout changes cost nothing, and what no result needs is never built. Positions are local to
// the device's shard; ops that need global ones add origins.

#ifndef MESHFUSE_LIB_CODEGEN_KERNEL_ELEMENTEMITTER_H
#define MESHFUSE_LIB_CODEGEN_KERNEL_ELEMENTEMITTER_H

#include "Graph.h"

#include "meshfuse/Codegen/Kernel/LowerKernel.h"

namespace meshfuse::codegen {

/// An element that is asked for.
struct Element {
  Index index;
  /// An I1 node. Where it is false, `index` may be out of range, memory must not be touched, and
  /// any answer will do.
  NodeId guard = kNoNode;

  auto operator<=>(const Element &) const = default;
};

class ElementEmitter {
public:
  /// `row` has the position along each of the kernel's `inner` dimensions.
  ElementEmitter(Graph &graph, DeviceClass &devices, Index row)
      : graph(graph), devices(devices), row(std::move(row)) {}

  /// The node has the element type of `value`.
  NodeId get(mlir::Value value, const Element &element);
  /// That element where `condition` holds, and `otherwise` where it may not be read.
  NodeId getIf(NodeId condition, mlir::Value value, const Element &element, NodeId otherwise);

  /// An integer or a float attribute.
  NodeId scalar(mlir::Attribute value, ElementType type);
  /// A launch argument, or 0 if nothing is split.
  Affine origin(const Origin &origin);
  Affine originOf(mlir::Value value, size_t dim) { return origin(devices.originOf(value, dim)); }
  /// What each Origin node's slot stands for.
  const std::vector<Origin> &origins() const { return slots; }

  /// Records that `op` cannot be generated where it stands, and gives a node to go on with.
  NodeId fail(mlir::Operation *op, const std::string &reason);
  /// The first such failure.
  const Status &status() const { return outcome; }

  Graph &graph;
  DeviceClass &devices;
  const Index row;

private:
  NodeId emit(mlir::Value value, const Element &element);

  std::map<std::pair<void *, Element>, NodeId> answers;
  std::vector<Origin> slots;
  Status outcome;
};

/// The families of ops, each in the file of its name. They give kNoNode for an op of another.
NodeId emitElementwiseOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element);
NodeId emitGeneratorOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element);
NodeId emitIndexingOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element);
NodeId emitLayoutOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element);
NodeId emitReductionOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element);

/// The store that applies element `update` of the updates to `buffer`.
Store emitScatter(ElementEmitter &emitter, ScatterOp op, const Index &update, int32_t buffer);

/// The local sizes of the dimensions that `op` reduces or scans; empty for any other op.
Shape getRowShape(mlir::Operation *op, DeviceClass &devices);

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_KERNEL_ELEMENTEMITTER_H
