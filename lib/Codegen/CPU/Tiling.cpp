// Chooses, in turn: the vector dimension, the tile, the loop orders, the blocks and the chunks.

#include "Tiling.h"

#include <bit>

namespace meshfuse::codegen::cpu {
namespace {

/// Independent vectors in a tile, which hide the latency of additions and polynomials.
constexpr int64_t kVectorsPerTile = 4;
/// Passes over a row that stays in the cache are short loops, which wide tiles make shorter.
constexpr int64_t kWideTileLanes = 64;
constexpr int64_t kWideTilesPerRow = 8;
/// Above this cost a tile has fewer vectors, to keep its code in the instruction caches.
constexpr int64_t kLargeBodyCost = 150;
/// Transposes and products are unrolled if their bodies cost at most this.
constexpr int64_t kUnrolledBodyCost = 32;
/// A transposed tile reads 16 runs of 4 elements, and writes whole cache lines. Its block reads
/// far along those runs.
constexpr int64_t kTransposeLanes = 16;
constexpr int64_t kTransposeSide = 4;
constexpr int64_t kTransposeRun = 1024;
/// A column reduction up to this cost waits for memory, which is faster in longer runs.
constexpr int64_t kColumnBodyCost = 8;
constexpr int64_t kColumnVectors = 16;
/// The tiles along each side of a product's block, whose factors then come from the cache.
constexpr int64_t kProductBlockTiles = 8;
/// The additions into one accumulator, which bound the rounding error of a sum.
constexpr int64_t kSegmentTiles = 128;
constexpr int64_t kProductSegmentTiles = 1024;
/// The points of a work item: enough to pay for handing it to another thread.
constexpr int64_t kItemPoints = 1 << 15;
/// With fewer work items than this, long rows are split into chunks.
constexpr int64_t kFewItems = 8;
constexpr int64_t kChunkedItems = 64;
constexpr int64_t kChunkPoints = 4 * kItemPoints;

struct Reference {
  const Affine *address;
  bool isStore;
  bool perElement;
};

class TilingChooser {
public:
  TilingChooser(const KernelAnalysis &analysis, const Processor &processor);

  Tiling choose();

private:
  int64_t extent(int dim) const { return kernel.dims[dim].extent; }
  bool canVectorize(int dim) const;
  double costPerPoint(int dim) const;
  bool suitsWideTiles() const;
  void chooseVector();
  bool isProduct() const;
  void unrollProduct();
  int findTransposedDim() const;
  void tileTranspose(int across);
  void makeInnermost(int dim);
  void setTile(int dim, int64_t size);
  void setBlock(int dim, int64_t size);
  int64_t growBlocks(const std::vector<int> &order, int64_t points, int64_t target);
  void chooseBlocks(int64_t segmentTiles);

  const KernelAnalysis &analysis;
  const LoopKernel &kernel;
  bool isX86;
  std::vector<Reference> references;
  int64_t bodyCost = 0;
  /// The lanes of one register, for the widest type that the kernel loads or reduces.
  int64_t registerLanes = 0;
  Tiling tiling;
};

TilingChooser::TilingChooser(const KernelAnalysis &analysis, const Processor &processor)
    : analysis(analysis), kernel(analysis.kernel()), isX86(processor.isX86()) {
  int64_t widest = 4;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node &node = kernel.nodes[id];
    bool perElement = analysis.variesInRow(id) || analysis.innerDims().empty();
    if (node.opcode == Opcode::Load)
      references.push_back({&node.address, false, perElement});
    if (node.opcode == Opcode::Load || node.opcode == Opcode::Reduce)
      widest = std::max(widest, byteWidth(node.type));
    if (perElement)
      bodyCost += costOf(node);
  }
  for (const Store &store : kernel.stores)
    references.push_back({&store.address, true, store.perElement});
  registerLanes = processor.vectorBytes() / widest;
}

bool TilingChooser::canVectorize(int dim) const {
  if (extent(dim) < 2)
    return false;
  if (!kernel.ordered || !kernel.dims[dim].inner)
    return true;
  // The lanes run at once, so they must be neighbours in the order and hit different elements.
  if (dim != analysis.innerDims().back() || kernel.stores.size() != 1)
    return false;
  Movement movement = analysis.movementOf(kernel.stores[0].address, dim);
  return movement == Movement::Contiguous || movement == Movement::Strided;
}

double TilingChooser::costPerPoint(int dim) const {
  auto lanes = static_cast<double>(std::min(extent(dim), registerLanes));
  auto rowLength = static_cast<double>(std::max<int64_t>(analysis.rowLength(), 1));
  double cost = static_cast<double>(bodyCost + 1) / lanes;
  for (const Reference &reference : references) {
    Movement movement = analysis.movementOf(*reference.address, dim);
    double access = 1 / lanes;
    if (movement == Movement::Strided)
      access = 2;
    else if (movement == Movement::DataDependent)
      access = 4;
    cost += access * (reference.isStore ? 1.5 : 1) / (reference.perElement ? 1 : rowLength);
  }
  // Along a row, each pass ends by folding its lanes.
  if (kernel.dims[dim].inner)
    cost += 12 * static_cast<double>(analysis.passes().size()) / rowLength;
  return cost;
}

bool TilingChooser::suitsWideTiles() const {
  return analysis.passes().size() > 1 && analysis.softmaxes().empty() &&
         kernel.dims[tiling.vectorDim].inner &&
         analysis.rowCount() * analysis.rowLength() >= kChunkPoints &&
         extent(tiling.vectorDim) >= kWideTilesPerRow * kWideTileLanes &&
         extent(tiling.vectorDim) % kWideTileLanes == 0;
}

void TilingChooser::chooseVector() {
  int &best = tiling.vectorDim;
  for (int dim = 0; dim < std::ssize(kernel.dims); ++dim)
    if (canVectorize(dim) && (best == kNoDim || costPerPoint(dim) <= costPerPoint(best)))
      best = dim;
  if (best == kNoDim)
    return;
  bool gathers = llvm::any_of(references, [&](const Reference &reference) {
    Movement movement = analysis.movementOf(*reference.address, best);
    return reference.perElement &&
           (movement == Movement::Strided || movement == Movement::DataDependent);
  });
  int64_t vectors = kVectorsPerTile;
  if (gathers || bodyCost > 2 * kLargeBodyCost || (analysis.scan() && kernel.dims[best].inner))
    vectors = 1;
  else if (bodyCost > kLargeBodyCost)
    vectors = kVectorsPerTile / 2;
  else if (!kernel.dims[best].inner && analysis.passes().size() == 1 &&
           bodyCost <= kColumnBodyCost && extent(best) >= kColumnVectors * registerLanes)
    vectors = kColumnVectors;
  else if (suitsWideTiles())
    vectors = std::clamp(kWideTileLanes / registerLanes, vectors, 2 * vectors);
  tiling.keepsOrder =
      isX86 && vectors <= kVectorsPerTile && bodyCost > kColumnBodyCost && !isProduct();
  setTile(best, vectors * registerLanes);
  makeInnermost(best);
}

bool TilingChooser::isProduct() const {
  const auto &passes = analysis.passes();
  return passes.size() == 1 && passes[0].size() == 1 &&
         analysis.node(analysis.node(passes[0][0]).operands[0]).opcode == Opcode::Mul &&
         bodyCost <= kUnrolledBodyCost &&
         llvm::none_of(kernel.stores, [](const Store &store) { return store.perElement; });
}

/// Unrolls along a dimension that a factor does not depend on, so that several accumulators share
/// one load of it. The accumulators and their factors fit in sixteen registers.
void TilingChooser::unrollProduct() {
  const Node &product = analysis.node(analysis.node(analysis.passes()[0][0]).operands[0]);
  std::vector<int> shared;
  for (NodeId factor : product.operands) {
    int best = kNoDim;
    for (int dim : tiling.outer)
      if (dim != tiling.vectorDim && !analysis.dependsOn(factor, dim) &&
          !llvm::is_contained(shared, dim) && (best == kNoDim || extent(dim) >= extent(best)))
        best = dim;
    if (best != kNoDim && analysis.dependsOn(factor, tiling.vectorDim))
      shared.push_back(best);
  }
  if (shared.size() == 2) {
    setTile(tiling.vectorDim, registerLanes);
    setTile(shared[0], 3);
    setTile(shared[1], 3);
  } else if (shared.size() == 1) {
    setTile(tiling.vectorDim, std::min(tiling.dims[tiling.vectorDim].tile, 2 * registerLanes));
    setTile(shared[0], 6);
  }
  // Innermost, they reuse the shared factor from the cache too.
  for (int dim : shared) {
    makeInnermost(dim);
    setBlock(dim, kProductBlockTiles * tiling.dims[dim].tile);
  }
}

/// A dimension along which a load that strides across the lanes is contiguous.
int TilingChooser::findTransposedDim() const {
  if (tiling.vectorDim == kNoDim || !analysis.innerDims().empty())
    return kNoDim;
  for (const Reference &reference : references)
    if (analysis.movementOf(*reference.address, tiling.vectorDim) == Movement::Strided)
      for (int dim : tiling.outer)
        if (analysis.movementOf(*reference.address, dim) == Movement::Contiguous)
          return dim;
  return kNoDim;
}

void TilingChooser::tileTranspose(int across) {
  // A masked load goes lane by lane, so a larger tile would only be more code.
  bool isMasked = llvm::any_of(kernel.nodes, [&](const Node &node) {
    return node.opcode == Opcode::Load && !node.operands.empty() &&
           analysis.movementOf(node.address, tiling.vectorDim) == Movement::Strided;
  });
  if (bodyCost <= kUnrolledBodyCost && !isMasked) {
    setTile(tiling.vectorDim, kTransposeLanes);
    setTile(across, kTransposeSide);
  }
  setBlock(across, kTransposeRun);
  makeInnermost(across);
}

void TilingChooser::makeInnermost(int dim) {
  std::vector<int> &order = kernel.dims[dim].inner ? tiling.inner : tiling.outer;
  std::erase(order, dim);
  order.push_back(dim);
}

void TilingChooser::setTile(int dim, int64_t size) {
  tiling.dims[dim].tile = std::min(size, extent(dim));
  setBlock(dim, 1);
}

void TilingChooser::setBlock(int dim, int64_t size) {
  Tiling::Dim &cut = tiling.dims[dim];
  int64_t whole = std::max<int64_t>(extent(dim), 1);
  // Blocks of equal size share out evenly.
  size = llvm::divideCeilSigned(whole, llvm::divideCeilSigned(whole, size));
  cut.block = std::min(llvm::divideCeilSigned(size, cut.tile) * cut.tile, whole);
  cut.blockCount = llvm::divideCeilSigned(whole, cut.block);
}

/// Grows blocks, innermost first, until `points` for each of their elements make about `target`.
int64_t TilingChooser::growBlocks(const std::vector<int> &order, int64_t points, int64_t target) {
  for (int dim : order)
    points *= tiling.dims[dim].block;
  for (int dim : llvm::reverse(order)) {
    int64_t others = points / tiling.dims[dim].block;
    setBlock(dim, std::max(tiling.dims[dim].block, target / others));
    points = others * tiling.dims[dim].block;
  }
  return points;
}

void TilingChooser::chooseBlocks(int64_t segmentTiles) {
  if (analysis.passes().empty() || analysis.rowLength() == 0) {
    for (int dim : tiling.inner)
      setBlock(dim, std::max<int64_t>(extent(dim), 1));
  } else {
    int64_t lanes =
        llvm::is_contained(tiling.inner, tiling.vectorDim) ? tiling.dims[tiling.vectorDim].tile : 1;
    growBlocks(tiling.inner, 1, segmentTiles * lanes);
  }
  int64_t points =
      growBlocks(tiling.outer, std::max<int64_t>(analysis.rowLength(), 1), kItemPoints);
  int64_t items = tiling.blockCount(tiling.outer);
  if (items < kFewItems)
    tiling.chunks = std::clamp<int64_t>(std::min(points / kChunkPoints, kChunkedItems / items), 1,
                                        tiling.segmentCount());
}

Tiling TilingChooser::choose() {
  tiling.dims.resize(kernel.dims.size());
  tiling.outer = analysis.outerDims();
  tiling.inner = analysis.innerDims();
  for (int dim = 0; dim < std::ssize(kernel.dims); ++dim)
    setBlock(dim, 1);
  chooseVector();
  int64_t segmentTiles = kSegmentTiles;
  if (tiling.vectorDim != kNoDim && isProduct()) {
    unrollProduct();
    segmentTiles = kProductSegmentTiles;
  } else if (int across = findTransposedDim(); across != kNoDim) {
    tileTranspose(across);
  }
  chooseBlocks(segmentTiles);
  return tiling;
}

} // namespace

int64_t Tiling::blockCount(const std::vector<int> &order) const {
  int64_t count = 1;
  for (int dim : order)
    count *= dims[dim].blockCount;
  return count;
}

bool Tiling::isAcrossRows() const { return llvm::is_contained(outer, vectorDim); }

Tiling chooseTiling(const KernelAnalysis &analysis, const Processor &processor) {
  return TilingChooser(analysis, processor).choose();
}

int64_t costOf(const Node &node) {
  constexpr int64_t kPerLaneCalls = 400;
  switch (node.opcode) {
  case Opcode::Constant:
  case Opcode::Origin:
    return 0;
  case Opcode::Cast:
    return isHalf(node.type) ? 4 : 1;
  case Opcode::Div:
    return isFloat(node.type) ? 5 : 40;
  case Opcode::Rem:
    return isFloat(node.type) ? kPerLaneCalls : 40;
  case Opcode::Sqrt:
  case Opcode::Rsqrt:
    return 10;
  case Opcode::Exp:
  case Opcode::Expm1:
  case Opcode::Log:
  case Opcode::Log1p:
  case Opcode::Tanh:
  case Opcode::Erf:
  case Opcode::Sigmoid:
    return node.type == ElementType::F32 ? 25 : kPerLaneCalls;
  case Opcode::Sin:
  case Opcode::Cos:
  case Opcode::Pow:
    return kPerLaneCalls;
  default:
    return 1;
  }
}

} // namespace meshfuse::codegen::cpu
