// Ops that rearrange elements, and reshards that need no communication: index arithmetic.
//
// The passes leave no slice, concat or pad along a split dimension, so their offsets are local.

#include "ElementEmitter.h"

namespace meshfuse::codegen {
namespace {

Index indexInInput(ElementEmitter &, BroadcastOp op, const Index &index) {
  Index source;
  for (auto [size, dim] : llvm::zip_equal(shapeOf(op.getInput()), op.getDims()))
    source.push_back(size == 1 ? Affine{} : index[dim]);
  return source;
}

Index indexInInput(ElementEmitter &, TransposeOp op, const Index &index) {
  Index source(index.size());
  for (auto [position, dim] : llvm::zip_equal(index, op.getDims()))
    source[dim] = position;
  return source;
}

Index indexInInput(ElementEmitter &, SliceOp op, Index index) {
  for (size_t dim = 0; dim < index.size(); ++dim)
    index[dim] = index[dim] * op.getStep(dim) + Affine{op.getStarts()[dim]};
  return index;
}

Index indexInInput(ElementEmitter &emitter, LocalSliceOp op, Index index) {
  for (size_t dim = 0; dim < index.size(); ++dim) {
    index[dim] = index[dim] + emitter.originOf(op, dim);
    index[dim] = index[dim] - emitter.originOf(op.getInput(), dim);
  }
  return index;
}

/// The element at the same row-major offset. Each run of dimensions that the two shapes have in
/// common is treated alone, so a division in one leaves the others affine.
Index reshapeIndex(Graph &graph, const Index &index, const Shape &shape, const Shape &target) {
  Index result(target.size());
  size_t next = 0;
  for (size_t first = 0, end = 0; first < target.size(); first = end) {
    Affine offset;
    int64_t targetCount = target[end++];
    for (int64_t count = 1; count != targetCount;) {
      if (count > targetCount) {
        targetCount *= target[end++];
        continue;
      }
      offset = offset * shape[next] + index[next];
      count *= shape[next++];
    }
    for (size_t dim = end - 1; dim > first; --dim)
      std::tie(offset, result[dim]) = graph.divide(offset, target[dim]);
    result[first] = offset;
  }
  return result;
}

NodeId emitReshape(ElementEmitter &emitter, mlir::Operation *op, const Element &element) {
  mlir::Value input = op->getOperand(0);
  mlir::Value result = op->getResult(0);
  DeviceClass &devices = emitter.devices;
  if (devices.localElements(input) != devices.localElements(result))
    return emitter.fail(op, "changes the number of elements on a device");
  Index source = reshapeIndex(emitter.graph, element.index, devices.localShape(result),
                              devices.localShape(input));
  return emitter.get(input, {source, element.guard});
}

NodeId emitConcat(ElementEmitter &emitter, ConcatOp op, const Element &element) {
  size_t dim = op.getDim();
  Element source = element;
  NodeId result = emitter.graph.constant(elementTypeOf(op), 0);
  for (mlir::Value input : op.getInputs()) {
    int64_t size = emitter.devices.localShape(input)[dim];
    result = emitter.getIf(emitter.graph.isInside(source.index[dim], size), input, source, result);
    source.index[dim].constant -= size;
  }
  return result;
}

NodeId emitPad(ElementEmitter &emitter, PadOp op, const Element &element) {
  Graph &graph = emitter.graph;
  const Shape &shape = emitter.devices.localShape(op.getInput());
  Element source = element;
  NodeId isInput = graph.boolean(true);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shapeOf(op.getInput())[dim] == shapeOf(op)[dim])
      continue;
    source.index[dim].constant -= op.getStarts()[dim];
    isInput = graph.binary(Opcode::And, isInput, graph.isInside(source.index[dim], shape[dim]));
  }
  return emitter.getIf(isInput, op.getInput(), source,
                       emitter.scalar(op.getValue(), elementTypeOf(op)));
}

/// A device's rank along the new partial axes is its origin in a dimension that they split fully.
NodeId emitToPartial(ElementEmitter &emitter, ToPartialOp op, const Element &element) {
  Graph &graph = emitter.graph;
  const Sharding &from = emitter.devices.layoutOf(op.getInput()).sharding;
  const Sharding &to = emitter.devices.layoutOf(op).sharding;
  Split newAxes{to.partialAxes};
  std::erase_if(newAxes.axes, [&](int axis) { return llvm::is_contained(from.partialAxes, axis); });
  NodeId rank = graph.valueOf(emitter.origin({to.mesh, newAxes, to.mesh.sizeOf(newAxes.axes)}));
  NodeId isFirst = graph.binary(Opcode::Eq, rank, graph.constant(ElementType::I64, 0));
  NodeId value = emitter.get(op.getInput(), element);
  return graph.select(isFirst, value, graph.identity(to.partialKind, elementTypeOf(op)));
}

} // namespace

NodeId emitLayoutOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element) {
  return llvm::TypeSwitch<mlir::Operation *, NodeId>(op)
      .Case<BroadcastOp, TransposeOp, SliceOp, LocalSliceOp>([&](auto moved) {
        return emitter.get(moved.getInput(),
                           {indexInInput(emitter, moved, element.index), element.guard});
      })
      .Case<ReshapeOp, ReinterpretOp>([&](auto) { return emitReshape(emitter, op, element); })
      .Case([&](ConcatOp concat) { return emitConcat(emitter, concat, element); })
      .Case([&](PadOp pad) { return emitPad(emitter, pad, element); })
      .Case([&](ToPartialOp partial) { return emitToPartial(emitter, partial, element); })
      .Default(kNoNode);
}

} // namespace meshfuse::codegen
