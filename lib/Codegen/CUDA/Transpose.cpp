// Independent points whose loads and stores are contiguous along different dimensions. A block
// reads a tile along the one, parks it in shared memory, and computes and stores along the other.

#include "Evaluator.h"
#include "Strategies.h"

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

constexpr int64_t kPointsPerThread = 16;
constexpr int64_t kSide = 64;
/// For each point. Further loads go straight to memory.
constexpr int64_t kMostStagedBytes = 64;
constexpr int64_t kTileBytes = 32 * 1024;

struct TransposePlan {
  /// The stores that are contiguous along kLoadDim, and the others.
  SmallVector<Store> earlyStores;
  SmallVector<Store> lateStores;
  /// The loads that reach the late stores through shared memory.
  std::vector<NodeId> staged;
  /// By dimension.
  std::array<int64_t, 3> side = {1, 1, 1};
  std::array<int64_t, 3> tiles = {1, 1, 1};
  int64_t threads = 0;
};

/// Whether `address` is better walked along kLoadDim, as a warp sees it.
bool followsLoadDim(const KernelAnalysis &analysis, const Affine &address) {
  return analysis.movementOf(address, kLoadDim) == Movement::Contiguous &&
         analysis.movementOf(address, kStoreDim) != Movement::Invariant &&
         analysis.movementOf(address, kStoreDim) != Movement::Contiguous;
}

TransposePlan planTranspose(const KernelAnalysis &analysis, const Traffic &traffic) {
  const LoopKernel &kernel = analysis.kernel();
  TransposePlan plan;
  for (const Store &store : kernel.stores)
    (followsLoadDim(analysis, store.address) ? plan.earlyStores : plan.lateStores).push_back(store);
  int64_t bytes = 0;
  for (NodeId id : analysis.neededBy(rootsOf(plan.lateStores))) {
    const Node &node = analysis.node(id);
    if (node.opcode == Opcode::Load && bytes < kMostStagedBytes &&
        followsLoadDim(analysis, node.address)) {
      plan.staged.push_back(id);
      bytes += byteWidth(node.type);
    }
  }

  const int64_t area = std::min(kBlockThreads * std::min(kPointsPerThread, traffic.mostPoints()),
                                powerBelow(kTileBytes / std::max<int64_t>(bytes, 1)));
  auto whole = [&](int dim) { return powerAbove(kernel.dims[dim].extent); };
  const int64_t square = area >= kSide * kSide ? kSide : area >= 1024 ? 32 : 16;
  plan.side[kStoreDim] = std::min(whole(kStoreDim), area / std::min(square, whole(kLoadDim)));
  plan.side[kLoadDim] = std::min(whole(kLoadDim), area / plan.side[kStoreDim]);
  for (int dim : {kBatchDim, kLoadDim, kStoreDim})
    plan.tiles[dim] = ceilDiv(kernel.dims[dim].extent, plan.side[dim]);
  plan.threads =
      std::clamp(plan.side[kLoadDim] * plan.side[kStoreDim] / 4, kWarpSize, kBlockThreads);
  return plan;
}

class TransposeEmitter {
public:
  TransposeEmitter(KernelCode &code, const LoopKernel &kernel)
      : analysis(kernel), traffic(analysis), plan(planTranspose(analysis, traffic)),
        t(code, "transpose", plan.tiles[0] * plan.tiles[1] * plan.tiles[2], plan.threads) {
    Index rest = t.blockId();
    for (int dim : {kStoreDim, kLoadDim, kBatchDim}) {
      corner[dim] = rest % plan.tiles[dim] * plan.side[dim];
      rest = rest / plan.tiles[dim];
    }
    for (NodeId id : plan.staged) {
      const ElementType type = analysis.node(id).type;
      tiles.push_back(t.allocateShared(type, plan.side[kLoadDim] * pitch(type)));
    }
  }

  void emit() {
    stage();
    if (!tiles.empty())
      t.barrier();
    finish();
  }

private:
  /// A thread's packets along one dimension.
  struct Walk {
    int64_t lanes = 1;
    SmallVector<Point> points;
    /// For each point, its place in the tile, and that of the point that stands in for it.
    SmallVector<std::array<Index, 3>> places;
    SmallVector<std::array<Index, 3>> placesInside;
  };

  /// A row's padding moves the next one to another bank.
  int64_t pitch(ElementType type) const {
    return plan.side[kStoreDim] + ceilDiv(4, byteWidth(type));
  }

  Pointer cell(Pointer tile, const std::array<Index, 3> &place, int dim, int64_t lane) {
    const Index first = place[kLoadDim] * pitch(tile.type) + place[kStoreDim];
    return t.advance(tile, first + lane * (dim == kLoadDim ? pitch(tile.type) : 1));
  }

  /// As many as the accesses that go along `dim` can use.
  int64_t lanesAlong(int dim) const {
    const int64_t area = plan.side[kLoadDim] * plan.side[kStoreDim];
    const int64_t limit = std::min(plan.side[dim], powerBelow(area / plan.threads));
    return traffic.lanesDividing(dim, limit);
  }

  Walk walkAlong(int minor, int major) {
    Walk walk{lanesAlong(minor)};
    const int64_t across = plan.side[minor] / walk.lanes;
    for (int64_t first = 0; first < across * plan.side[major]; first += plan.threads) {
      std::array<Index, 3> place;
      place[minor] = (t.id() + first) % across * walk.lanes;
      place[major] = (t.id() + first) / across;
      std::array<Index, 3> inside = place;
      Point point{{corner[kBatchDim], 0, 0}};
      for (int dim : {minor, major}) {
        const int64_t last = analysis.kernel().dims[dim].extent - (dim == minor ? walk.lanes : 1);
        if (corner[dim].largest() + place[dim].largest() > last) {
          const Index room = Index(last) - corner[dim];
          point.exists = t.both(point.exists, t.less(place[dim], room + 1));
          inside[dim] = min(place[dim], room);
        }
        point.at[dim] = corner[dim] + inside[dim];
      }
      walk.points.push_back(point);
      walk.places.push_back(place);
      walk.placesInside.push_back(inside);
    }
    return walk;
  }

  void stage() {
    const Walk walk = walkAlong(kLoadDim, kStoreDim);
    Evaluator evaluator(t, analysis, kLoadDim, walk.lanes);
    evaluator.prefetch(traffic, plan.staged, walk.points);
    for (auto [id, tile] : llvm::zip_equal(plan.staged, tiles))
      for (auto [point, place] : llvm::zip_equal(walk.points, walk.places)) {
        Value packet = evaluator.value(id, point);
        t.when(t.less(place[kStoreDim], plan.side[kStoreDim]), [&] {
          for (int64_t lane = 0; lane < walk.lanes; ++lane)
            t.store(cell(tile, place, kLoadDim, lane), t.lane(packet, lane));
        });
      }
    evaluator.store(plan.earlyStores, walk.points);
  }

  void finish() {
    const Walk walk = walkAlong(kStoreDim, kLoadDim);
    Evaluator evaluator(t, analysis, kStoreDim, walk.lanes);
    for (auto [id, tile] : llvm::zip_equal(plan.staged, tiles))
      for (auto [point, place] : llvm::zip_equal(walk.points, walk.placesInside)) {
        Values lanes;
        for (int64_t lane = 0; lane < walk.lanes; ++lane)
          lanes.push_back(t.load(cell(tile, place, kStoreDim, lane)));
        evaluator.bind(id, point, t.pack(lanes));
      }
    evaluator.prefetch(traffic, rootsOf(plan.lateStores), walk.points);
    evaluator.store(plan.lateStores, walk.points);
  }

  KernelAnalysis analysis;
  Traffic traffic;
  TransposePlan plan;
  Thread t;
  /// Where the block's tile begins.
  std::array<Index, 3> corner;
  /// For each staged load.
  SmallVector<Pointer> tiles;
};

} // namespace

void emitTranspose(KernelCode &code, const LoopKernel &kernel) {
  TransposeEmitter(code, kernel).emit();
}

} // namespace meshfuse::codegen::cuda
