// Stores that may collide and must keep their order, without atomics, so that results repeat.
//
// Rows are independent. Within a row, order matters only between stores to the same address, so
// the addresses are dealt out among "owners" by a hash. An owner is a warp: its lanes look at 32
// columns at once, and then do, in order, those that are its own.

#include "Evaluator.h"
#include "Strategies.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kWantedWarps = kMultiprocessors * 32;
/// Every owner reads every address, so it should find some of its own.
constexpr int64_t kColumnsPerOwner = 16;
/// 2^32 over the golden ratio, which spreads any stride over the high bits.
constexpr int64_t kHashFactor = 0x9E3779B1;

/// Whether the columns that collide are the same in every row.
bool collidesAlike(const KernelAnalysis &analysis, const Affine &address) {
  return llvm::none_of(address.terms, [&](auto term) {
    return analysis.dependsOn(term.first, kRowDim) && analysis.dependsOn(term.first, kColumnDim);
  });
}

/// A thread for each packet of rows, which goes through every column.
void emitSequential(KernelCode &code, const KernelAnalysis &analysis, int64_t lanes) {
  Thread t(code, "scatter", ceilDiv(analysis.rowCount(), kThreads * lanes), kThreads);
  const Index row = (t.blockId() * kThreads + t.id()) * lanes;
  Evaluator evaluator(t, analysis, kRowDim, lanes);
  t.when(t.less(row, analysis.rowCount()), [&] {
    t.loop(0, analysis.rowLength(), {}, [&](const Index &column, Values &) {
      evaluator.store(analysis.kernel().stores, Point{{row, column}});
    });
  });
}

/// Calls `body` with the number of each set bit of the i32 `bits`, the lowest first.
void forEachBit(Thread &t, Value bits, function_ref<void(const Index &)> body) {
  const Index count(t, math::CtPopOp::create(t, bits), kWarpSize);
  t.loop(0, count, {bits}, [&](const Index &, Values &rest) {
    body(Index(t, math::CountTrailingZerosOp::create(t, rest[0]), kWarpSize - 1));
    rest[0] = arith::AndIOp::create(t, rest[0], arith::SubIOp::create(t, rest[0], t.integer(1)));
  });
}

/// A warp for each owner and each `across` packets of rows, which must collide alike.
void emitByOwner(KernelCode &code, const KernelAnalysis &analysis, int64_t lanes, int64_t across,
                 int64_t owners) {
  const Store &store = analysis.kernel().stores.front();
  const int64_t rows = analysis.rowCount();
  const int64_t columns = analysis.rowLength();
  const int64_t groups = ceilDiv(rows, across * lanes);
  Thread t(code, "scatter_owners", groups * owners * kWarpSize / kThreads, kThreads);
  const Index lane = t.id() % kWarpSize;
  const Index warp = t.blockId() * (kThreads / kWarpSize) + t.id() / kWarpSize;
  const Index firstRow = warp % groups * (across * lanes);
  const Index row = firstRow + lane * lanes;
  const Condition hasRow = t.both(t.less(lane, across), t.less(row, rows));
  Value owner = (warp / groups).value(t, 32);

  Evaluator finder(t, analysis, kRowDim, 1);
  Evaluator evaluator(t, analysis, kRowDim, lanes);
  t.loop(0, ceilDiv(columns, kWarpSize), {}, [&](const Index &step, Values &) {
    const Index first = step * kWarpSize;
    const Index column = first + lane;
    const Point probe{{firstRow, min(column, columns - 1)}};
    Value hash = arith::MulIOp::create(t, finder.addressOf(store.address, probe, 32),
                                       t.integer(kHashFactor));
    hash = arith::ShRUIOp::create(t, hash, t.integer(32 - llvm::Log2_64(owners)));
    Condition mine = arith::CmpIOp::create(t, arith::CmpIPredicate::eq, hash, owner);
    // Indices out of range, which a sharded table sees often, would all go to a few owners.
    if (store.mask != kNoNode && (across == 1 || !analysis.dependsOn(store.mask, kRowDim)))
      mine = t.both(mine, finder.value(store.mask, probe));
    forEachBit(t, t.ballot(t.both(mine, t.less(column, columns))), [&](const Index &bit) {
      t.when(hasRow, [&] { evaluator.store(store, Point{{row, first + bit}}); });
    });
  });
}

} // namespace

void emitScatter(KernelCode &code, const LoopKernel &kernel) {
  const KernelAnalysis analysis(kernel);
  const Store &store = kernel.stores.front();
  const bool alike = collidesAlike(analysis, store.address);
  const int64_t lanes = alike ? Traffic(analysis).lanesDividing(kRowDim, kAccessBytes) : 1;
  const int64_t across = alike ? kWarpSize : 1;
  const int64_t owners =
      powerBelow(std::min({kWantedWarps / ceilDiv(analysis.rowCount(), across * lanes),
                           analysis.rowLength() / kColumnsPerOwner,
                           kernel.buffers[store.buffer].elements / analysis.rowCount()}));
  if (kernel.stores.size() == 1 && owners >= kThreads / kWarpSize)
    emitByOwner(code, analysis, lanes, across, owners);
  else
    emitSequential(code, analysis, lanes);
}

} // namespace meshfuse::codegen::cuda
