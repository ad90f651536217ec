#include "ElementEmitter.h"

namespace meshfuse::codegen {
namespace {

/// An element that surely exists needs no guard, and so is shared with its unguarded uses.
Element simplify(Graph &graph, Element element, const Shape &shape) {
  bool exists = true;
  for (auto [position, size] : llvm::zip_equal(element.index, shape)) {
    if (size == 1)
      position = {};
    exists &= Range{0, size - 1}.contains(graph.rangeOf(position));
  }
  if (exists)
    element.guard = graph.boolean(true);
  return element;
}

} // namespace

NodeId ElementEmitter::get(mlir::Value value, const Element &element) {
  // Nothing can want an element of an empty shard, so its memory is never touched.
  if (graph.integerValue(element.guard) == 0 || devices.localElements(value) == 0)
    return graph.constant(elementTypeOf(value), 0);
  auto [answer, isNew] = answers.try_emplace(
      {value.getAsOpaquePointer(), simplify(graph, element, devices.localShape(value))});
  if (isNew)
    answer->second = emit(value, answer->first.second);
  return answer->second;
}

NodeId ElementEmitter::getIf(NodeId condition, mlir::Value value, const Element &element,
                             NodeId otherwise) {
  NodeId guard = graph.binary(Opcode::And, element.guard, condition);
  return graph.select(guard, get(value, {element.index, guard}), otherwise);
}

NodeId ElementEmitter::emit(mlir::Value value, const Element &element) {
  if (auto input = llvm::dyn_cast<mlir::BlockArgument>(value))
    return graph.load(static_cast<int32_t>(input.getArgNumber()), elementTypeOf(value),
                      linearize(element.index, devices.localShape(value)), element.guard);
  mlir::Operation *op = value.getDefiningOp();
  for (auto family :
       {emitElementwiseOp, emitLayoutOp, emitGeneratorOp, emitIndexingOp, emitReductionOp})
    if (NodeId node = family(*this, op, element); node != kNoNode)
      return node;
  return fail(op, "cannot be part of a generated kernel");
}

NodeId ElementEmitter::scalar(mlir::Attribute value, ElementType type) {
  if (auto real = llvm::dyn_cast<mlir::FloatAttr>(value))
    return graph.real(type, real.getValueAsDouble());
  return graph.constant(type, llvm::cast<mlir::IntegerAttr>(value).getValue().getSExtValue());
}

Affine ElementEmitter::origin(const Origin &origin) {
  if (origin.mesh.sizeOf(origin.split.axes) == 1)
    return {};
  auto slot = static_cast<int32_t>(llvm::find(slots, origin) - slots.begin());
  if (slot == std::ssize(slots))
    slots.push_back(origin);
  return graph.term(graph.origin(slot, origin.size));
}

NodeId ElementEmitter::fail(mlir::Operation *op, const std::string &reason) {
  if (outcome.ok())
    outcome = errorAt(op, concat("'", op->getName().getStringRef().str(), "' ", reason));
  return graph.constant(elementTypeOf(op->getResult(0)), 0);
}

} // namespace meshfuse::codegen
