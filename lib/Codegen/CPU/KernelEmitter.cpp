// Every kernel has one shape, in which loops of one iteration vanish:
//
//   for each work item, for each tile of rows:
//     for each sweep: for each segment: for each tile along the row: accumulate and store
//     store what is per row
//
// With chunks, each sweep is a launch of its own. It leaves each chunk's results in the workspace,
// and the work items of later launches merge them, all in the same order.

#include "KernelEmitter.h"

#include "LaunchFunction.h"
#include "LoopNest.h"
#include "Reducer.h"

#include "meshfuse/Codegen/Emit/Lowering.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

constexpr int64_t kPartialBytes = 8;

/// The sweeps from `first` up to `last`, each row in `chunks` parts.
struct LaunchPlan {
  size_t first = 0;
  size_t last = 0;
  int64_t chunks = 1;
};

/// A dense address for the dimensions in `order`, in units of `unit` elements.
Affine denseAddress(const LoopKernel &kernel, ArrayRef<int> order, int64_t unit) {
  Affine address = {.strides = std::vector<int64_t>(kernel.dims.size())};
  for (int dim : llvm::reverse(order)) {
    address.strides[dim] = unit;
    unit *= kernel.dims[dim].extent;
  }
  return address;
}

class LaunchEmitter {
public:
  LaunchEmitter(VectorMath &math, const KernelAnalysis &analysis, const Tiling &tiling,
                ArrayRef<Sweep> sweeps, ValueRange arguments)
      : b(math.builder()), math(math), analysis(analysis), kernel(analysis.kernel()),
        tiling(tiling), sweeps(sweeps), workspace(arguments[2]), memory(math),
        evaluator(analysis, tiling, math, arguments[0], arguments[1]),
        loops(kernel, tiling, evaluator, b), reducer(analysis, tiling, evaluator, math) {}

  void emit(const LaunchPlan &launch, Value begin, Value end);

private:
  Value onIndices(Opcode opcode, Value lhs, int64_t rhs) {
    return math.apply(opcode, ElementType::I64, {lhs, indexConstant(b, rhs)});
  }

  void allocateRowCache();
  Access cacheAccess(NodeId id, const Point &point);
  void bindCached(const Sweep *end);
  Access partialAccess(NodeId id, const Point &point, Value chunk);
  Values mergeChunks(const Sweep &sweep);
  Values sweepTile(const Sweep &sweep, const Values &accumulators);
  Values sweepSegment(const Sweep &sweep, Value segment);
  Values sweepChunk(const Sweep &sweep, Value chunk);
  void storePerRow(const LaunchPlan &launch, Value chunk);
  void emitRows(const LaunchPlan &launch, Value chunk);

  ImplicitLocOpBuilder &b;
  VectorMath &math;
  const KernelAnalysis &analysis;
  const LoopKernel &kernel;
  const Tiling &tiling;
  ArrayRef<Sweep> sweeps;
  Value workspace;
  Memory memory;
  Evaluator evaluator;
  LoopNest loops;
  Reducer reducer;
  std::map<NodeId, Value> rowCache;
};

void LaunchEmitter::allocateRowCache() {
  for (const Sweep &sweep : sweeps)
    for (NodeId id : sweep.fills)
      rowCache[id] =
          memory.allocate(analysis.node(id).type, analysis.rowLength() * tiling.rowsPerVector());
}

Access LaunchEmitter::cacheAccess(NodeId id, const Point &point) {
  Access access =
      evaluator.access(rowCache[id], analysis.node(id).type,
                       denseAddress(kernel, tiling.inner, tiling.rowsPerVector()), point);
  access.stride = 1;
  return access;
}

/// Binds what the sweeps before `end` have cached. LLVM drops the loads that nothing uses.
void LaunchEmitter::bindCached(const Sweep *end) {
  for (const Sweep &sweep : ArrayRef(sweeps.begin(), end))
    forEachSlot(evaluator, sweep.fills, [&](size_t, NodeId id, const Point &point) {
      evaluator.bind(id, point, memory.load(cacheAccess(id, point)));
    });
}

/// The workspace holds, for each Reduce in the kernel's order, an array by chunk and row.
Access LaunchEmitter::partialAccess(NodeId id, const Point &point, Value chunk) {
  int64_t position = std::count_if(kernel.nodes.begin(), kernel.nodes.begin() + id,
                                   [](const Node &node) { return node.opcode == Opcode::Reduce; });
  Value array = onIndices(Opcode::Add, chunk, position * tiling.chunks);
  Value base = memory.advance(workspace, ElementType::I8,
                              onIndices(Opcode::Mul, array, analysis.rowCount() * kPartialBytes));
  return evaluator.access(base, analysis.node(id).type, denseAddress(kernel, tiling.outer, 1),
                          point);
}

Values LaunchEmitter::mergeChunks(const Sweep &sweep) {
  return reducer.mergeParts(
      sweep, indexConstant(b, 0), indexConstant(b, tiling.chunks), [&](Value chunk) {
        Values part;
        forEachSlot(evaluator, sweep.results(), [&](size_t, NodeId id, const Point &point) {
          part.push_back(memory.load(partialAccess(id, point, chunk)));
        });
        return part;
      });
}

Values LaunchEmitter::sweepTile(const Sweep &sweep, const Values &accumulators) {
  bindCached(&sweep);
  if (sweep.prefetches && sweep.softmaxes.empty())
    evaluator.prefetch();
  Values next = reducer.accumulateTile(sweep.reductions, accumulators);
  if (auto scan = analysis.scan())
    next.push_back(reducer.scanTile(*scan, accumulators.back()));
  forEachSlot(evaluator, sweep.fills, [&](size_t, NodeId id, const Point &point) {
    memory.store(cacheAccess(id, point), evaluator.value(id, point));
  });
  evaluator.store(sweep.stores);
  return next;
}

Values LaunchEmitter::sweepSegment(const Sweep &sweep, Value segment) {
  loops.selectBlock(tiling.inner, segment);
  Values initial = reducer.startAccumulators(sweep.reductions);
  if (auto scan = analysis.scan())
    initial.push_back(reducer.startScan(*scan));
  Values results = reducer.finishAccumulators(
      sweep.reductions, loops.forEachTile(tiling.inner, initial, [&](const Values &carried) {
        return sweepTile(sweep, carried);
      }));
  if (sweep.softmaxes.empty())
    return results;

  Evaluator::Scope scope(evaluator);
  reducer.bindPartialMaxima(sweep, results);
  auto sums = llvm::map_to_vector(sweep.softmaxes, [](const auto &softmax) { return softmax.sum; });
  Values accumulators =
      loops.forEachTile(tiling.inner, reducer.startAccumulators(sums), [&](const Values &carried) {
        bindCached(&sweep + 1);
        if (sweep.prefetches)
          evaluator.prefetch();
        return reducer.accumulateExponentials(sums, carried);
      });
  results.append(reducer.finishAccumulators(sums, accumulators));
  return results;
}

Values LaunchEmitter::sweepChunk(const Sweep &sweep, Value chunk) {
  if (analysis.rowLength() == 0 || (sweep.reductions.empty() && sweep.stores.empty()))
    return reducer.identities(sweep.results());
  if (tiling.segmentCount() == 1)
    return sweepSegment(sweep, indexConstant(b, 0));
  auto firstSegment = [&](Value ofChunk) {
    return onIndices(Opcode::Div, onIndices(Opcode::Mul, ofChunk, tiling.segmentCount()),
                     tiling.chunks);
  };
  return reducer.mergeParts(sweep, firstSegment(chunk),
                            firstSegment(onIndices(Opcode::Add, chunk, 1)),
                            [&](Value segment) { return sweepSegment(sweep, segment); });
}

void LaunchEmitter::storePerRow(const LaunchPlan &launch, Value chunk) {
  std::vector<const Store *> stores;
  for (const Store &store : kernel.stores)
    if (!store.perElement)
      stores.push_back(&store);
  auto storeAll = [&] {
    Evaluator::Scope scope(evaluator);
    evaluator.store(stores);
  };
  if (launch.chunks == 1)
    storeAll();
  else
    emitWhen(b, onIndices(Opcode::Eq, chunk, 0), storeAll);
}

void LaunchEmitter::emitRows(const LaunchPlan &launch, Value chunk) {
  Evaluator::Scope scope(evaluator);
  for (const Sweep &earlier : sweeps.take_front(launch.first))
    reducer.bindResults(earlier, mergeChunks(earlier));
  for (const Sweep &sweep : sweeps.slice(launch.first, launch.last - launch.first)) {
    Values results = sweepChunk(sweep, chunk);
    if (tiling.chunks == 1) {
      reducer.bindResults(sweep, results);
      continue;
    }
    forEachSlot(evaluator, sweep.results(), [&](size_t slot, NodeId id, const Point &point) {
      memory.store(partialAccess(id, point, chunk), results[slot]);
    });
  }
  if (launch.last == sweeps.size())
    storePerRow(launch, chunk);
}

void LaunchEmitter::emit(const LaunchPlan &launch, Value begin, Value end) {
  allocateRowCache();
  int64_t blocks = tiling.blockCount(tiling.outer);
  emitFor(b, begin, end, 1, [&](Value item) {
    // Consecutive items are the same chunk of neighbouring rows, which may share cache lines.
    Value chunk = launch.chunks == 1 ? indexConstant(b, 0) : onIndices(Opcode::Div, item, blocks);
    loops.selectBlock(tiling.outer, item);
    loops.forEachTile(tiling.outer, [&] { emitRows(launch, chunk); });
  });
  evaluator.finish();
}

std::vector<LaunchPlan> planLaunches(const Tiling &tiling, ArrayRef<Sweep> sweeps) {
  if (tiling.chunks == 1)
    return {{0, sweeps.size(), 1}};
  std::vector<LaunchPlan> launches;
  for (auto [index, sweep] : llvm::enumerate(sweeps)) {
    bool walksRow = !sweep.reductions.empty() || !sweep.stores.empty();
    launches.push_back({index, index + 1, walksRow ? tiling.chunks : 1});
  }
  return launches;
}

} // namespace

GeneratedKernel emitKernel(ImplicitLocOpBuilder &b, const std::string &name,
                           const LoopKernel &kernel, const Processor &processor) {
  KernelAnalysis analysis(kernel);
  Tiling tiling = chooseTiling(analysis, processor);
  std::vector<Sweep> sweeps = planSweeps(analysis, tiling);
  VectorMath math(b, processor);

  GeneratedKernel generated;
  generated.originCount = kernel.originMultiples.size();
  if (tiling.chunks > 1)
    for (const std::vector<NodeId> &pass : analysis.passes())
      generated.workspaceBytes +=
          std::ssize(pass) * tiling.chunks * analysis.rowCount() * kPartialBytes;

  for (const LaunchPlan &launch : planLaunches(tiling, sweeps)) {
    // No C identifier has a dot, so these cannot collide with another kernel's symbols.
    std::string symbol = launch.first == 0 ? name : concat(name, ".", launch.first);
    generated.launches.push_back({symbol, tiling.blockCount(tiling.outer) * launch.chunks});
    emitLaunchFunction(b, symbol, [&](LLVM::LLVMFuncOp function) {
      if (tiling.keepsOrder)
        function.setPassthroughAttr(b.getStrArrayAttr({kKeepOrderAttribute}));
      LaunchEmitter(math, analysis, tiling, sweeps, function.getArguments())
          .emit(launch, function.getArgument(3), function.getArgument(4));
    });
  }
  return generated;
}

} // namespace meshfuse::codegen::cpu
