// Ops that combine elements. Each runs over the kernel's row, once for each outer position.

#include "ElementEmitter.h"

namespace meshfuse::codegen {
namespace {

constexpr const char *kNotPerRow = "is used at positions that change along its kernel's row";

/// Whether one pass over the row can answer for `element`.
bool isFixedInRow(const Graph &graph, const Element &element) {
  return !graph.variesInRow(element.guard) &&
         llvm::none_of(element.index, [&](const Affine &at) { return graph.variesInRow(at); });
}

/// The letters that `op` sums over, in the order of its left operand.
std::string getSummedLetters(EinsumOp op) {
  auto [lhs, rhs, result] = op.getSubscripts();
  std::string letters;
  for (char letter : lhs)
    if (!result.contains(letter))
      letters += letter;
  return letters;
}

NodeId emitReduce(ElementEmitter &emitter, ReduceOp op, const Element &element) {
  Graph &graph = emitter.graph;
  Element source = element;
  for (auto [dim, position] : llvm::zip(op.getDims(), emitter.row))
    source.index.insert(source.index.begin() + dim, position);
  NodeId value = graph.widen(emitter.get(op.getInput(), source));
  if (op.getDims().empty())
    return graph.cast(value, elementTypeOf(op));
  if (!isFixedInRow(graph, element))
    return emitter.fail(op, kNotPerRow);
  value = graph.overRow(Opcode::Reduce, toReduction(op.getKind()), value);
  return graph.cast(value, elementTypeOf(op));
}

NodeId emitScan(ElementEmitter &emitter, ScanOp op, const Element &element) {
  Graph &graph = emitter.graph;
  Element start = element;
  start.index[op.getDim()] = {};
  if (element.index[op.getDim()] != emitter.row.front() || !isFixedInRow(graph, start))
    return emitter.fail(op, "is not used in the order of its kernel's row");
  Reduction reduction = toReduction(op.getKind());
  NodeId value = graph.widen(emitter.get(op.getInput(), element));
  value = graph.overRow(Opcode::Scan, reduction, value);
  if (op.getCarry())
    value = graph.combine(reduction, emitter.get(op.getCarry(), start), value);
  return graph.cast(value, elementTypeOf(op));
}

NodeId emitEinsum(ElementEmitter &emitter, EinsumOp op, const Element &element) {
  Graph &graph = emitter.graph;
  std::array<llvm::StringRef, 3> subscripts = op.getSubscripts();
  std::string summed = getSummedLetters(op);
  if (!summed.empty() && !isFixedInRow(graph, element))
    return emitter.fail(op, kNotPerRow);
  auto getFactor = [&](unsigned operand) {
    Element source{{}, element.guard};
    for (char letter : subscripts[operand])
      source.index.push_back(subscripts[2].contains(letter)
                                 ? element.index[subscripts[2].find(letter)]
                                 : emitter.row[summed.find(letter)]);
    return graph.cast(emitter.get(op->getOperand(operand), source), computeType(elementTypeOf(op)));
  };
  NodeId lhs = getFactor(0);
  NodeId value = graph.binary(Opcode::Mul, lhs, getFactor(1));
  if (!summed.empty())
    value = graph.overRow(Opcode::Reduce, Reduction::Sum, value);
  return graph.cast(value, elementTypeOf(op));
}

} // namespace

Shape getRowShape(mlir::Operation *op, DeviceClass &devices) {
  llvm::SmallVector<int64_t> dims;
  if (auto reduce = llvm::dyn_cast<ReduceOp>(op))
    llvm::append_range(dims, reduce.getDims());
  if (auto scan = llvm::dyn_cast<ScanOp>(op))
    dims.push_back(static_cast<int64_t>(scan.getDim()));
  if (auto einsum = llvm::dyn_cast<EinsumOp>(op))
    for (char letter : getSummedLetters(einsum))
      dims.push_back(static_cast<int64_t>(einsum.getSubscripts()[0].find(letter)));
  Shape shape;
  for (int64_t dim : dims)
    shape.push_back(devices.localShape(op->getOperand(0))[dim]);
  return shape;
}

NodeId emitReductionOp(ElementEmitter &emitter, mlir::Operation *op, const Element &element) {
  return llvm::TypeSwitch<mlir::Operation *, NodeId>(op)
      .Case([&](ReduceOp reduce) { return emitReduce(emitter, reduce, element); })
      .Case([&](ScanOp scan) { return emitScan(emitter, scan, element); })
      .Case([&](EinsumOp einsum) { return emitEinsum(emitter, einsum, element); })
      .Default(kNoNode);
}

} // namespace meshfuse::codegen
