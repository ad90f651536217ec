// The dimension that a collective gathers or scatters is seen as shards x rows, and the rows are
// cut into chunks. Every chunk then holds a part of every shard, so each has the same collective
// and the same product as the whole, and the scheduler can run one chunk's beside another's.

#include "PassSupport.h"

#include "meshfuse/Dialect/TensorBuilder.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_OVERLAPPRODUCTS
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

constexpr int64_t kMaxChunks = 8;

/// The one dimension that a collective splits or joins, and into how many equal shards.
struct Rows {
  size_t dim = 0;
  int64_t shards = 0;
};

/// The dimension of `tensor`, an operand or the result of `product`, that has `letter`.
size_t findDim(EinsumOp product, unsigned tensor, char letter) {
  return product.getSubscripts()[tensor].find(letter);
}

class Chunker {
public:
  Chunker(MeshTable &meshes, const OverlapProductsOptions &rates) : meshes(meshes), rates(rates) {}

  void overlap(AllGatherOp gather) {
    Value source = gather.getOperand(0);
    Value gathered = gather.getResult(0);
    std::optional<Rows> rows = findRows(gather, source, gathered);
    SmallVector<OpOperand *> uses;
    for (OpOperand &use : gathered.getUses()) {
      auto product = dyn_cast<EinsumOp>(use.getOwner());
      if (!rows || !product || !isFreeIn(product, use.getOperandNumber(), rows->dim))
        return;
      uses.push_back(&use);
    }
    llvm::sort(uses, [](OpOperand *a, OpOperand *b) {
      return a->getOwner()->isBeforeInBlock(b->getOwner());
    });
    auto products =
        llvm::map_to_vector(uses, [](OpOperand *use) { return cast<EinsumOp>(use->getOwner()); });
    int64_t chunks = uses.empty() ? 1 : chooseChunks(gather, products, *rows, source);
    if (chunks == 1)
      return;

    OpBuilder builder(gather);
    SmallVector<Value> parts;
    for (Value part : cut(builder, source, *rows, chunks))
      parts.push_back(redo(builder, gather, 0, part, rows->dim, chunks));
    for (auto [use, product] : llvm::zip_equal(uses, products)) {
      builder.setInsertionPoint(product);
      unsigned side = use->getOperandNumber();
      size_t dim = findDim(product, 2, product.getSubscripts()[side][rows->dim]);
      auto results = llvm::map_to_vector(
          parts, [&](Value part) { return redo(builder, product, side, part, dim, chunks); });
      replaceByJoin(builder, product, results, {dim, rows->shards});
    }
  }

  void overlap(ReduceScatterOp scatter) {
    auto product = scatter.getOperand(0).getDefiningOp<EinsumOp>();
    std::optional<Rows> rows = findRows(scatter, scatter.getResult(0), scatter.getOperand(0));
    if (!rows || !product || !product->hasOneUse())
      return;
    char letter = product.getSubscripts()[2][rows->dim];
    unsigned side = findDim(product, 0, letter) == StringRef::npos ? 1 : 0;
    size_t dim = findDim(product, side, letter);
    int64_t chunks = isFreeIn(product, side, dim)
                         ? chooseChunks(scatter, product, *rows, product.getOperand(side))
                         : 1;
    if (chunks == 1)
      return;

    OpBuilder builder(scatter);
    SmallVector<Value> results;
    for (Value part : cut(builder, product.getOperand(side), {dim, rows->shards}, chunks))
      results.push_back(redo(builder, scatter, 0,
                             redo(builder, product, side, part, rows->dim, chunks), rows->dim,
                             chunks));
    replaceByJoin(builder, scatter, results, *rows);
  }

private:
  /// Whether dimension `dim` of operand `side` is in the result, and not in the other operand.
  static bool isFreeIn(EinsumOp product, unsigned side, size_t dim) {
    return findDim(product, 1 - side, product.getSubscripts()[side][dim]) == StringRef::npos &&
           product.getLhs() != product.getRhs();
  }

  std::optional<Rows> findRows(Operation *collective, Value fine, Value coarse) {
    const TensorLayout &layout = meshes.getLayout(fine);
    std::optional<Rows> rows;
    for (auto [dim, split, joined] :
         llvm::enumerate(layout.sharding.dims, meshes.getLayout(coarse).sharding.dims)) {
      if (split == joined)
        continue;
      if (rows || split.unit != 1 || joined.unit != 1 ||
          !split.isEven(layout.shape[dim], layout.sharding.mesh))
        return std::nullopt;
      rows = {dim, layout.sharding.mesh.sizeOf(split.axes)};
    }
    return collective->getNumResults() == 1 && layout.shape.size() < kMaxRank ? rows : std::nullopt;
  }

  double getLocalBytes(Value value) {
    return static_cast<double>(getLargestShardBytes(value, meshes));
  }

  double estimateSeconds(EinsumOp product) {
    // With m, n and k, the three tensors have mk, kn and mn elements in each batch.
    auto count = [&](Value value) {
      return static_cast<double>(getLargestShard(meshes.getLayout(value)));
    };
    double batch = 1;
    const TensorLayout &result = meshes.getLayout(product.getResult());
    StringRef letters = product.getSubscripts()[2];
    for (auto [dim, letter] : llvm::enumerate(letters))
      if (product.getEquation().count(letter) == 3)
        batch *= static_cast<double>(
            result.sharding.dims[dim].interval(result.shape[dim], result.sharding.mesh, 0).size());
    double flops = 2 * std::sqrt(count(product.getLhs()) * count(product.getRhs()) *
                                 count(product) / std::max(batch, 1.0));
    return flops / (isHalf(elementTypeOf(product.getLhs())) ? rates.flopRate : rates.flopRate / 10);
  }

  /// With c chunks, all but 1/c of the shorter of transfer and products is hidden. Cutting
  /// `cutValue` and joining the results each take a pass over memory.
  int64_t chooseChunks(CommunicationOpInterface collective, ArrayRef<EinsumOp> products, Rows rows,
                       Value cutValue) {
    Exchange exchange = meshes.getExchange(collective, 0);
    double transfer = static_cast<double>(
                          exchange.receivedBytes(exchange.target.sharding.mesh.devices().front())) /
                      rates.linkRate;
    double compute = 0;
    double copied = getLocalBytes(cutValue);
    for (EinsumOp product : products) {
      compute += estimateSeconds(product);
      copied +=
          getLocalBytes(isa<AllGatherOp>(collective) ? Value(product) : collective->getResult(0));
    }
    int64_t best = 1;
    double bestSaving = 0;
    for (int64_t chunks = 2; chunks <= kMaxChunks; ++chunks) {
      auto count = static_cast<double>(chunks);
      double saving = std::min(transfer, compute) * (1 - 1 / count) -
                      (count - 1) * rates.chunkCost - 2 * copied / rates.memoryRate;
      if (exchange.target.shape[rows.dim] / rows.shards % chunks == 0 && saving > bestSaving)
        std::tie(best, bestSaving) = std::pair(chunks, saving);
    }
    return best;
  }

  /// The type of `value` with `1 / divisor` of its rows, which are a dimension of their own if
  /// `apart`.
  Type getType(Value value, Rows rows, int64_t divisor, bool apart) {
    TensorLayout layout = meshes.getLayout(value);
    layout.shape[rows.dim] /= divisor;
    // The split is even, so its unit says nothing, and need not divide a chunk.
    layout.sharding.dims[rows.dim].unit = 1;
    if (apart) {
      auto after = static_cast<int64_t>(rows.dim) + 1;
      layout.shape.insert(layout.shape.begin() + after, layout.shape[rows.dim] / rows.shards);
      layout.shape[rows.dim] = rows.shards;
      layout.sharding.dims.insert(layout.sharding.dims.begin() + after, Split());
    }
    return meshes.getType(RankedTensorType::get(layout.shape, tensorType(value).getElementType()),
                          layout.sharding);
  }

  SmallVector<Value> cut(OpBuilder &builder, Value value, Rows rows, int64_t chunks) {
    TensorBuilder build(builder, value.getLoc());
    Value apart = build.create<ReshapeOp>(getType(value, rows, 1, true), value);
    SmallVector<int64_t> starts(shapeOf(apart).size(), 0);
    SmallVector<Value> parts;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      starts[rows.dim + 1] = chunk * (shapeOf(apart)[rows.dim + 1] / chunks);
      Value part = build.create<SliceOp>(getType(value, rows, chunks, true), apart, starts,
                                         DenseI64ArrayAttr());
      parts.push_back(build.create<ReshapeOp>(getType(value, rows, chunks, false), part));
    }
    return parts;
  }

  /// `op` on one chunk of its operand `index`, which is dimension `dim` of its result.
  Value redo(OpBuilder &builder, Operation *op, unsigned index, Value part, size_t dim,
             int64_t chunks) {
    Operation *copy = builder.clone(*op);
    copy->setOperand(index, part);
    copy->getResult(0).setType(getType(op->getResult(0), {dim}, chunks, false));
    return copy->getResult(0);
  }

  void replaceByJoin(OpBuilder &builder, Operation *op, ArrayRef<Value> parts, Rows rows) {
    TensorBuilder build(builder, op->getLoc());
    Value whole = op->getResult(0);
    auto apart = llvm::map_to_vector(parts, [&](Value part) {
      return build.create<ReshapeOp>(getType(part, rows, 1, true), part);
    });
    Value joined = build.create<ConcatOp>(getType(whole, rows, 1, true), apart, rows.dim + 1);
    whole.replaceAllUsesWith(build.create<ReshapeOp>(whole.getType(), joined));
    op->erase();
  }

  MeshTable &meshes;
  OverlapProductsOptions rates;
};

struct OverlapProducts : impl::OverlapProductsBase<OverlapProducts> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Lowered)))
      return signalPassFailure();
    MeshTable meshes(getOperation());
    Chunker chunker(meshes, {linkRate, flopRate, memoryRate, chunkCost});
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      for (ReduceScatterOp scatter : llvm::to_vector(function.getOps<ReduceScatterOp>()))
        chunker.overlap(scatter);
      eraseDeadOps(function);
      for (AllGatherOp gather : llvm::to_vector(function.getOps<AllGatherOp>()))
        chunker.overlap(gather);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace meshfuse
