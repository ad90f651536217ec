// Bounds fold to constants where a dimension is one block, and then tails need no branch.

#include "LoopNest.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {

void LoopNest::selectBlock(ArrayRef<int> order, Value number) {
  for (int dim : llvm::reverse(order)) {
    Value count = indexConstant(b, tiling.dims[dim].blockCount);
    Value size = indexConstant(b, tiling.dims[dim].block);
    Value position = b.createOrFold<arith::RemUIOp>(number, count);
    number = b.createOrFold<arith::DivUIOp>(number, count);
    Value begin = b.createOrFold<arith::MulIOp>(position, size);
    Value end = b.createOrFold<arith::AddIOp>(begin, size);
    blocks[dim] = {begin,
                   b.createOrFold<arith::MinSIOp>(end, indexConstant(b, kernel.dims[dim].extent))};
  }
}

Values LoopNest::forEachTile(ArrayRef<int> order, const Values &initial, Body body) {
  if (order.empty())
    return body(initial);
  int dim = order.front();
  int64_t extent = kernel.dims[dim].extent;
  int64_t tile = tiling.dims[dim].tile;
  int64_t rest = extent % tile;
  auto emitTile = [&](Value start, int64_t count, const Values &carried) {
    Evaluator::Scope scope(evaluator);
    evaluator.select(dim, start, count);
    return forEachTile(order.drop_front(), carried, body);
  };
  auto [begin, end] = blocks[dim];
  if (tile == tiling.dims[dim].block && rest == 0)
    return emitTile(begin, tile, initial);

  Value tailStart = indexConstant(b, extent - rest);
  Value wholeEnd = rest == 0 ? end : b.createOrFold<arith::MinSIOp>(end, tailStart);
  Values results =
      emitLoop(b, begin, wholeEnd, tile, initial,
               [&](Value start, const Values &carried) { return emitTile(start, tile, carried); });
  if (rest == 0)
    return results;
  auto emitTail = [&] { return emitTile(tailStart, rest, results); };
  if (tiling.dims[dim].blockCount == 1)
    return emitTail();
  Value isLast = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, end, tailStart);
  return emitIf(b, isLast, emitTail, [&] { return results; });
}

void LoopNest::forEachTile(ArrayRef<int> order, function_ref<void()> body) {
  forEachTile(order, {}, [&](const Values &) {
    body();
    return Values();
  });
}

} // namespace meshfuse::codegen::cpu
