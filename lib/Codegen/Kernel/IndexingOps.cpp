// Gather and scatter. A device serves the indices that fall inside its own shard, and no others.

#include "ElementEmitter.h"

namespace meshfuse::codegen {
namespace {

/// An element of the tensor that is looked into.
struct Lookup {
  Index index;
  NodeId isInShard = kNoNode;
};

/// From `[b, p, i, q]` to `[b, p, indices[b, i], q]`.
template <typename Op>
Lookup lookUp(ElementEmitter &emitter, Op op, const Element &element) {
  auto dim = static_cast<int64_t>(op.getDim());
  auto batch = static_cast<int64_t>(op.getBatch());
  auto first = element.index.begin();
  auto last = first + dim + tensorType(op.getIndices()).getRank() - batch;

  Index inIndices(first, first + batch);
  inIndices.insert(inIndices.end(), first + dim, last);
  NodeId global = emitter.get(op.getIndices(), {inIndices, element.guard});
  Affine local = emitter.graph.asIndex(global, shapeOf(op.getInput())[dim]);
  local = local - emitter.originOf(op.getInput(), dim);

  Index inInput(first, first + dim);
  inInput.push_back(local);
  inInput.insert(inInput.end(), last, element.index.end());
  return {inInput, emitter.graph.isInside(local, emitter.devices.localShape(op.getInput())[dim])};
}

} // namespace

NodeId emitIndexingOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element) {
  auto gather = llvm::dyn_cast<GatherOp>(op);
  if (!gather)
    return kNoNode;
  Lookup source = lookUp(emitter, gather, element);
  return emitter.getIf(source.isInShard, gather.getInput(), {source.index, element.guard},
                       emitter.graph.constant(elementTypeOf(gather), 0));
}

Store emitScatter(ElementEmitter &emitter, ScatterOp op, const Index &update, int32_t buffer) {
  Element element{update, emitter.graph.boolean(true)};
  Lookup target = lookUp(emitter, op, element);
  return {.buffer = buffer,
          .address = linearize(target.index, emitter.devices.localShape(op)),
          .value = emitter.get(op.getUpdates(), element),
          .mask = target.isInShard,
          .accumulate = op.getMode() == ScatterMode::Add};
}

} // namespace meshfuse::codegen
