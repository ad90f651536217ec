// A softmax's part of a row is its maximum `m` and the sum of `exp(x - m)`. Two parts merge by
// scaling each sum to the larger maximum. While `m` is minus infinity the lowest finite number is
// subtracted in its place, so that a wholly masked part adds 0, not NaN.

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

Value Reducer::accumulate(NodeId reduce, const Point &point, Value accumulator) {
  const Node &node = analysis.node(reduce);
  int64_t lanes = lanesOf(accumulator);
  int64_t count = evaluator.laneCount();
  auto operand = [&](NodeId id) {
    return math.broadcast(evaluator.value(id, point), evaluator.lanes());
  };
  if (!tiling.isAcrossRows() && count < lanes) {
    // The lanes past the end of the row must add nothing.
    Value identity = math.identity(node.reduction, node.type, evaluator.lanes());
    Value padded = shuffle(math.builder(), operand(node.operands[0]), identity, lanes,
                           [&](int64_t lane) { return lane < count ? lane : evaluator.lanes(); });
    return math.combine(node.reduction, node.type, accumulator, padded);
  }
  if (isDotProduct(analysis, reduce)) {
    const std::vector<NodeId> &factors = analysis.node(node.operands[0]).operands;
    return math.multiplyAdd(operand(factors[0]), operand(factors[1]), accumulator);
  }
  return math.combine(node.reduction, node.type, accumulator, operand(node.operands[0]));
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
    results.push_back(reduceLanes(math, analysis.node(id), accumulators[slot]));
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
    // As written, the kernel subtracts minus infinity from itself in a wholly masked row.
    Value max = results[slots.max];
    Value masked = math.apply(Opcode::Eq, slots.type, {max, math.real(max.getType(), -HUGE_VAL)});
    results[slots.sum] = math.apply(Opcode::Select, slots.type,
                                    {masked, math.real(max.getType(), NAN), results[slots.sum]});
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
    part = resize(b, scanLanes(math, node, part), evaluator.laneCount(), evaluator.lanes());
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
