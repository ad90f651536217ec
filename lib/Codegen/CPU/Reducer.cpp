// A softmax's part of a row is its maximum `m` and the sum of `exp(x - m)`. Two parts merge by
// scaling each sum to the larger maximum. While `m` is minus infinity the lowest finite number is
// subtracted in its place, so that a wholly masked part has a finite sum, which scales to 0.

#include "Reducer.h"

#include "Lanes.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <cfloat>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

/// Beyond this length, a Scan carries its F32 sum in F64.
constexpr int64_t kShortScan = 1024;

ElementType totalType(const Node &node) {
  return node.type == ElementType::F32 && node.reduction == Reduction::Sum ? ElementType::F64
                                                                           : node.type;
}

ElementType carryType(const KernelAnalysis &analysis, const Node &scan) {
  return analysis.rowLength() > kShortScan ? totalType(scan) : scan.type;
}

} // namespace

void forEachSlot(const Evaluator &evaluator, ArrayRef<NodeId> reductions,
                 function_ref<void(size_t, NodeId, const Point &)> visit) {
  size_t slot = 0;
  for (NodeId reduce : reductions)
    for (const Point &point : evaluator.points())
      visit(slot++, reduce, point);
}

Values Reducer::identities(ArrayRef<NodeId> reductions) {
  Values values;
  forEachSlot(evaluator, reductions, [&](size_t, NodeId id, const Point &) {
    const Node &node = analysis.node(id);
    values.push_back(math.identity(node.reduction, node.type, evaluator.lanes()));
  });
  return values;
}

Values Reducer::startAccumulators(ArrayRef<NodeId> reductions) {
  Values values = identities(reductions);
  if (tiling.vectorDim != kNoDim)
    for (Value &value : values)
      value = math.broadcast(
          value, static_cast<int64_t>(llvm::PowerOf2Ceil(tiling.dims[tiling.vectorDim].tile)));
  return values;
}

Value Reducer::operandAt(NodeId id, const Point &point) {
  return math.broadcast(evaluator.value(id, point), evaluator.lanes());
}

Value Reducer::addTerm(const Node &reduce, Value accumulator, Value term, Value factor) {
  int64_t lanes = lanesOf(accumulator);
  int64_t count = evaluator.laneCount();
  bool isTail = !tiling.isAcrossRows() && count < lanes;
  if (factor && !isTail)
    return math.multiplyAdd(term, factor, accumulator);
  if (factor)
    term = math.apply(Opcode::Mul, reduce.type, {term, factor});
  if (isTail) {
    // The lanes past the end of the row must add nothing.
    Value identity = math.identity(reduce.reduction, reduce.type, evaluator.lanes());
    term = shuffle(math.builder(), term, identity, lanes,
                   [&](int64_t lane) { return lane < count ? lane : evaluator.lanes(); });
  }
  return math.combine(reduce.reduction, reduce.type, accumulator, term);
}

Value Reducer::accumulate(NodeId reduce, const Point &point, Value accumulator) {
  const Node &node = analysis.node(reduce);
  if (!analysis.isDotProduct(reduce))
    return addTerm(node, accumulator, operandAt(node.operands[0], point));
  const std::vector<NodeId> &factors = analysis.node(node.operands[0]).operands;
  Value first = operandAt(factors[0], point);
  return addTerm(node, accumulator, first, operandAt(factors[1], point));
}

Values Reducer::accumulateExponentials(ArrayRef<NodeId> sums, const Values &accumulators) {
  Values next;
  forEachSlot(evaluator, sums, [&](size_t slot, NodeId id, const Point &point) {
    const Node &sum = analysis.node(id);
    if (sum.type != ElementType::F32)
      return next.push_back(accumulate(id, point, accumulators[slot]));
    NodeId shifted = analysis.node(sum.operands[0]).operands[0];
    auto [term, factor] = math.factorsOfSoftmaxTerm(operandAt(shifted, point));
    next.push_back(addTerm(sum, accumulators[slot], term, factor));
  });
  return next;
}

Values Reducer::accumulateTile(ArrayRef<NodeId> reductions, const Values &accumulators) {
  Values next;
  forEachSlot(evaluator, reductions, [&](size_t slot, NodeId id, const Point &point) {
    next.push_back(accumulate(id, point, accumulators[slot]));
  });
  return next;
}

Values Reducer::finishAccumulators(ArrayRef<NodeId> reductions, const Values &accumulators) {
  if (tiling.vectorDim == kNoDim || tiling.isAcrossRows())
    return accumulators;
  Values results;
  forEachSlot(evaluator, reductions, [&](size_t slot, NodeId id, const Point &) {
    const Node &node = analysis.node(id);
    results.push_back(reduceLanes(math, node.reduction, node.type, accumulators[slot]));
  });
  return results;
}

Values Reducer::convertTotals(ArrayRef<NodeId> reductions, Values values, bool widen) {
  forEachSlot(evaluator, reductions, [&](size_t slot, NodeId id, const Point &) {
    const Node &node = analysis.node(id);
    values[slot] = widen ? math.cast(values[slot], node.type, totalType(node))
                         : math.cast(values[slot], totalType(node), node.type);
  });
  return values;
}

std::vector<Reducer::SoftmaxSlots> Reducer::softmaxSlots(const Sweep &sweep) const {
  std::vector<Point> points = evaluator.points();
  std::vector<SoftmaxSlots> slots;
  for (auto [index, softmax] : llvm::enumerate(sweep.softmaxes)) {
    size_t max = llvm::find(sweep.reductions, softmax.max) - sweep.reductions.begin();
    size_t sum = sweep.reductions.size() + index;
    for (auto [copy, point] : llvm::enumerate(points))
      slots.push_back({softmax.max, analysis.node(softmax.max).type, point,
                       max * points.size() + copy, sum * points.size() + copy});
  }
  return slots;
}

Value Reducer::finiteBelow(ElementType type, Value max) {
  double lowest = type == ElementType::F32 ? -FLT_MAX : -DBL_MAX;
  return math.apply(Opcode::Max, type, {max, math.real(max.getType(), lowest)});
}

Values Reducer::merge(const Sweep &sweep, Values totals, Values part) {
  for (const SoftmaxSlots &slots : softmaxSlots(sweep)) {
    Value max = math.combine(Reduction::Max, slots.type, totals[slots.max], part[slots.max]);
    Value shift = finiteBelow(slots.type, max);
    for (Values *side : {&totals, &part}) {
      Value gap = math.apply(Opcode::Sub, slots.type, {(*side)[slots.max], shift});
      Value scale =
          math.cast(math.apply(Opcode::Exp, slots.type, gap), slots.type, ElementType::F64);
      (*side)[slots.sum] = math.apply(Opcode::Mul, ElementType::F64, {(*side)[slots.sum], scale});
    }
  }
  forEachSlot(evaluator, sweep.results(), [&](size_t slot, NodeId id, const Point &) {
    const Node &node = analysis.node(id);
    totals[slot] = math.combine(node.reduction, totalType(node), totals[slot], part[slot]);
  });
  return totals;
}

Values Reducer::mergeParts(const Sweep &sweep, Value begin, Value end,
                           function_ref<Values(Value)> part) {
  std::vector<NodeId> results = sweep.results();
  Values initial = convertTotals(results, identities(results), /*widen=*/true);
  Values totals =
      emitLoop(math.builder(), begin, end, 1, initial, [&](Value index, const Values &carried) {
        Evaluator::Scope scope(evaluator);
        return merge(sweep, carried, convertTotals(results, part(index), /*widen=*/true));
      });
  return convertTotals(results, totals, /*widen=*/false);
}

void Reducer::bindPartialMaxima(const Sweep &sweep, const Values &results) {
  for (const SoftmaxSlots &slots : softmaxSlots(sweep))
    evaluator.bind(slots.maxNode, slots.point, finiteBelow(slots.type, results[slots.max]));
}

void Reducer::bindResults(const Sweep &sweep, Values results) {
  for (const SoftmaxSlots &slots : softmaxSlots(sweep)) {
    // As written, the kernel subtracts the maximum from itself, which gives NaN unless it is
    // finite.
    Value max = results[slots.max];
    results[slots.sum] =
        math.apply(Opcode::Add, slots.type,
                   {results[slots.sum], math.apply(Opcode::Sub, slots.type, {max, max})});
  }
  forEachSlot(evaluator, sweep.results(), [&](size_t slot, NodeId id, const Point &point) {
    evaluator.bind(id, point, results[slot]);
  });
}

Value Reducer::startScan(NodeId scan) {
  const Node &node = analysis.node(scan);
  return math.identity(node.reduction, carryType(analysis, node), evaluator.lanes());
}

Value Reducer::scanTile(NodeId scan, Value total) {
  const Node &node = analysis.node(scan);
  ElementType carried = carryType(analysis, node);
  ImplicitLocOpBuilder &b = math.builder();
  Point point = evaluator.points().front();
  Value part = math.broadcast(evaluator.value(node.operands[0], point), evaluator.lanes());
  bool alongRow = evaluator.lanes() != kScalar && !tiling.isAcrossRows();
  if (alongRow)
    part = resize(b, scanLanes(math, node.reduction, node.type, part), evaluator.laneCount(),
                  evaluator.lanes());
  part = math.cast(part, node.type, carried);
  Value running = math.combine(node.reduction, carried, total, part);
  evaluator.bind(scan, point, math.cast(running, carried, node.type));
  if (!alongRow)
    return running;
  // Not the last lane of `running`, which would put a shuffle on the path between tiles.
  return math.combine(node.reduction, carried, total,
                      vector::ExtractOp::create(b, part, evaluator.lanes() - 1));
}

} // namespace meshfuse::codegen::cpu
