// Everything here is a shuffle with a constant pattern, which LLVM maps to the target's own.

#include "Lanes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {

Value shuffle(ImplicitLocOpBuilder &b, Value first, Value second, int64_t lanes,
              function_ref<int64_t(int64_t)> source) {
  return vector::ShuffleOp::create(b, first, second, llvm::map_to_vector(llvm::seq(lanes), source));
}

Value resize(ImplicitLocOpBuilder &b, Value vector, int64_t count, int64_t lanes) {
  if (count == lanes && lanes == lanesOf(vector))
    return vector;
  return shuffle(b, vector, vector, lanes, [&](int64_t lane) { return std::min(lane, count - 1); });
}

Value laneOffsets(ImplicitLocOpBuilder &b, int64_t stride, int64_t count, int64_t lanes) {
  auto offsets = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t lane) { return stride * std::min(lane, count - 1); });
  return arith::ConstantOp::create(b, b.getI64VectorAttr(offsets));
}

Value join(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors[0];
  Value first = join(b, vectors.take_front(vectors.size() / 2));
  Value second = join(b, vectors.take_back(vectors.size() / 2));
  return shuffle(b, first, second, 2 * lanesOf(first), [](int64_t lane) { return lane; });
}

Values transpose(ImplicitLocOpBuilder &b, Values rows) {
  int64_t side = std::ssize(rows);
  int64_t lanes = lanesOf(rows[0]);
  // Each round swaps one bit of the row number with the same bit of the lane number.
  for (int64_t bit = side / 2; bit > 0; bit /= 2) {
    for (int64_t row = 0; row < side; ++row) {
      if (row & bit)
        continue;
      Value upper = rows[row];
      Value lower = rows[row + bit];
      rows[row] = shuffle(b, upper, lower, lanes,
                          [&](int64_t lane) { return lane & bit ? lanes + lane - bit : lane; });
      rows[row + bit] = shuffle(b, upper, lower, lanes, [&](int64_t lane) {
        return lane & bit ? lanes + lane : lane + bit;
      });
    }
  }
  return rows;
}

Value anyLane(ImplicitLocOpBuilder &b, Value mask) {
  return vector::ReductionOp::create(b, vector::CombiningKind::OR, mask);
}

Value allLanes(ImplicitLocOpBuilder &b, Value mask) {
  return vector::ReductionOp::create(b, vector::CombiningKind::AND, mask);
}

Value reduceLanes(NodeEmitter &emitter, Reduction reduction, ElementType type, Value vector) {
  ImplicitLocOpBuilder &b = emitter.builder();
  for (int64_t half = lanesOf(vector) / 2; half > 0; half /= 2) {
    Value upper = shuffle(b, vector, vector, half, [&](int64_t lane) { return half + lane; });
    vector = emitter.combine(reduction, type, resize(b, vector, half, half), upper);
  }
  return vector::ExtractOp::create(b, vector, 0);
}

Value scanLanes(NodeEmitter &emitter, Reduction reduction, ElementType type, Value vector) {
  int64_t lanes = lanesOf(vector);
  Value identity = emitter.identity(reduction, type, lanes);
  // Each round joins neighbouring groups: the upper one takes in the total of the lower one.
  for (int64_t group = 1; group < lanes; group *= 2) {
    Value earlier = shuffle(emitter.builder(), vector, identity, lanes, [&](int64_t lane) {
      return lane & group ? (lane & -group) - 1 : lanes + lane;
    });
    vector = emitter.combine(reduction, type, earlier, vector);
  }
  return vector;
}

} // namespace meshfuse::codegen::cpu
