// Each step multiplies a column of the left factor, one broadcast element at a time, by a few
// vectors of the right. Whichever side has fewer values waits in registers for the other.

#include "ProductTile.h"

#include "Memory.h"

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

class TileSummer {
public:
  TileSummer(VectorMath &math, const ProductPlan &plan, const TileFactor &left,
             const TileFactor &right)
      : b(math.builder()), math(math), memory(math), plan(plan), left(left), right(right),
        vectors(plan.tileColumns / plan.lanes) {}

  Values zeros() {
    return Values(plan.tileRows * vectors,
                  math.identity(Reduction::Sum, ElementType::F32, plan.lanes));
  }

  /// Adds the terms from `begin` up to `end`, `unroll` at a time. The loop carries its pointers, so
  /// that every address is one of them and a constant, with no help from LLVM.
  Values addRange(const Values &sums, Value begin, Value end, int64_t unroll,
                  const TilePrefetch &prefetch) {
    int64_t pace = llvm::divideCeilSigned(right.depthStride, prefetch.sharers);
    Values initial = sums;
    if (prefetch.pointer)
      initial.push_back(advance(right, prefetch.pointer, begin, pace));
    initial.push_back(advance(right, right.pointer, begin, right.depthStride));
    initial.push_back(advance(left, left.pointer, begin, left.depthStride));
    Values results = emitLoop(b, begin, end, unroll, initial, [&](Value, Values carried) {
      Value leftStart = carried.pop_back_val();
      Value rightStart = carried.pop_back_val();
      Value ahead = prefetch.pointer ? carried.pop_back_val() : Value();
      if (ahead)
        askAhead(ahead, pace * unroll);
      for (int64_t step = 0; step < unroll; ++step)
        addStep(carried, memory.advance(leftStart, left.type, step * left.depthStride),
                memory.advance(rightStart, right.type, step * right.depthStride));
      if (ahead)
        carried.push_back(memory.advance(ahead, right.type, pace * unroll));
      carried.push_back(memory.advance(rightStart, right.type, unroll * right.depthStride));
      carried.push_back(memory.advance(leftStart, left.type, unroll * left.depthStride));
      return carried;
    });
    results.truncate(sums.size());
    return results;
  }

private:
  Value advance(const TileFactor &factor, Value pointer, Value index, int64_t stride) {
    return memory.advance(pointer, factor.type, addScaled(b, indexConstant(b, 0), stride, index));
  }

  void askAhead(Value start, int64_t count) {
    for (int64_t column = 0; column < plan.tileColumns; column += kPanelWidth)
      memory.prefetch(
          {.pointer = memory.advance(start, right.type, column / kPanelWidth * right.stride),
           .type = right.type,
           .count = count});
  }

  void addStep(Values &sums, Value leftStart, Value rightStart) {
    Values elements(plan.tileRows);
    Values pieces(vectors);
    auto add = [&](int64_t row, int64_t vector) {
      if (!elements[row]) {
        Value pointer = memory.advance(leftStart, left.type, row * left.stride);
        elements[row] = math.broadcast(memory.load({pointer, left.type}), plan.lanes);
      }
      if (!pieces[vector])
        pieces[vector] = loadPiece(rightStart, vector * plan.lanes);
      Value &sum = sums[row * vectors + vector];
      sum = math.multiplyAdd(elements[row], pieces[vector], sum);
    };
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      if (vectors <= plan.tileRows)
        add(index / vectors, index % vectors);
      else
        add(index % plan.tileRows, index / plan.tileRows);
    }
  }

  Value loadPiece(Value start, int64_t column) {
    int64_t offset = column / kPanelWidth * right.stride + column % kPanelWidth;
    Value loaded = memory.load({.pointer = memory.advance(start, right.type, offset),
                                .type = right.type,
                                .stride = 1,
                                .lanes = plan.lanes,
                                .count = plan.lanes});
    return math.cast(loaded, right.type, ElementType::F32);
  }

  ImplicitLocOpBuilder &b;
  VectorMath &math;
  Memory memory;
  const ProductPlan &plan;
  const TileFactor &left;
  const TileFactor &right;
  int64_t vectors;
};

} // namespace

Values emitProductTile(VectorMath &math, const ProductPlan &plan, const TileFactor &left,
                       const TileFactor &right, const TilePrefetch &prefetch, Value depth,
                       bool hasRest) {
  ImplicitLocOpBuilder &b = math.builder();
  TileSummer tile(math, plan, left, right);
  Value whole = depth;
  if (hasRest)
    whole = math.apply(Opcode::And, ElementType::I64, {depth, indexConstant(b, -plan.unroll)});
  Values sums = tile.addRange(tile.zeros(), indexConstant(b, 0), whole, plan.unroll, prefetch);
  return hasRest ? tile.addRange(sums, whole, depth, 1, {}) : sums;
}

} // namespace meshfuse::codegen::cpu
