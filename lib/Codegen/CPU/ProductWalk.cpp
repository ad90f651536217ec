// A block's rows are short runs of memory. The hardware does not see from one to the next, so both
// the copies and the epilogue ask ahead.

#include "ProductWalk.h"

#include <numeric>
#include <set>

using namespace mlir;

namespace meshfuse::codegen::cpu {
namespace {

/// A copy that transposes moves squares of this side.
constexpr int64_t kTransposedSide = 4;
/// How many rows of its source a copy asks ahead.
constexpr int64_t kCopyLookahead = 8;
/// A result of this size does not stay in the second-level cache.
constexpr int64_t kPrefetchedBytes = 1 << 20;

Tiling makeTiling(const LoopKernel &kernel, Cut vector, Cut other) {
  Tiling tiling{.vectorDim = vector.dim, .outer = {other.dim, vector.dim}};
  for (LoopDim dim : kernel.dims)
    tiling.dims.push_back({1, 1, dim.extent});
  for (Cut cut : {vector, other})
    tiling.dims[cut.dim] = {cut.tile, cut.block,
                            llvm::divideCeilSigned(kernel.dims[cut.dim].extent, cut.block)};
  return tiling;
}

} // namespace

Cut cutAcross(const Product &product, const Product::Factor &factor, int along, int across,
              int64_t block) {
  bool transposes = product.strideOf(factor, along) != 1 && product.strideOf(factor, across) == 1;
  return {across, transposes ? std::gcd(kTransposedSide, block) : 1, block};
}

ProductWalk::ProductWalk(const Product &product, const KernelAnalysis &analysis, VectorMath &math,
                         ValueRange arguments, Cut vector, Cut other)
    : tiling(makeTiling(product.kernel, vector, other)),
      evaluator(analysis, tiling, math, arguments[0], arguments[1]),
      loops(product.kernel, tiling, evaluator, math.builder()), product(product),
      analysis(analysis), memory(math), otherDim(other.dim) {}

Access ProductWalk::arrayAccess(Value base, const Affine &address, const Point &point) {
  Access access = evaluator.access(base, ElementType::F32, address, point);
  access.stride = 1;
  return access;
}

void ProductWalk::prefetch(int32_t slot, const Affine &address, int64_t ahead) {
  ElementType type = product.kernel.buffers[slot].type;
  Value base = memory.advance(evaluator.buffer(slot), type, ahead);
  memory.prefetch(evaluator.access(base, type, address, evaluator.points().front()));
}

void ProductWalk::copy(const Product::Factor &factor, ArrayRef<int> batch, Value target,
                       const Affine &address) {
  std::vector<int> order = batch.vec();
  order.push_back(otherDim);
  order.insert(order.end() - (tiling.dims[otherDim].tile > 1 ? 1 : 0), tiling.vectorDim);
  const Node &load = product.loadOf(factor);
  loops.forEachTile(order, [&] {
    if (product.strideOf(factor, tiling.vectorDim) == 1)
      prefetch(load.slot, load.address, kCopyLookahead * product.strideOf(factor, otherDim));
    for (const Point &point : evaluator.points())
      memory.store(arrayAccess(target, address, point), evaluator.value(factor.value, point));
  });
}

void ProductWalk::prefetchEpilogue() {
  const LoopKernel &kernel = product.kernel;
  int64_t columns = product.extent(product.columns);
  std::set<std::pair<int32_t, Affine>> wanted;
  auto want = [&](int32_t slot, const Affine &address) {
    int64_t bytes = product.extent(product.rows) * columns * byteWidth(kernel.buffers[slot].type);
    if (address.terms.empty() && address.strides[product.columns] == 1 &&
        address.strides[product.rows] != 0 && bytes >= kPrefetchedBytes)
      wanted.emplace(slot, address);
  };
  for (const Node &node : kernel.nodes)
    if (node.opcode == Opcode::Load)
      want(node.slot, node.address);
  Streams streams = planStreams(analysis, tiling);
  for (const Store &store : kernel.stores)
    if (!streams.uncached.contains(&store))
      want(store.buffer, store.address);
  if (wanted.empty())
    return;
  loops.forEachTile({product.rows, product.columns}, [&] {
    for (const auto &[slot, address] : wanted)
      prefetch(slot, address, 0);
  });
}

void ProductWalk::runEpilogue(Value sums, const Affine &address) {
  auto stores = llvm::to_vector(llvm::make_pointer_range(product.kernel.stores));
  loops.forEachTile({product.rows, product.columns}, [&] {
    Point point = evaluator.points().front();
    evaluator.bind(product.sum, point, memory.load(arrayAccess(sums, address, point)));
    evaluator.store(stores);
  });
}

} // namespace meshfuse::codegen::cpu
