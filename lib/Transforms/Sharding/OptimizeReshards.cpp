// Every rewrite here is applied only where the estimated bytes do not rise.

#include "PassSupport.h"
#include "Sharding/Assignment.h"
#include "Sharding/ReshardCost.h"
#include "meshfuse/Dialect/Training.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_OPTIMIZERESHARDS
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

template <typename OpT>
struct ReshardPattern : OpRewritePattern<OpT> {
  ReshardPattern(MLIRContext *context, MeshTable &meshes)
      : OpRewritePattern<OpT>(context), meshes(meshes) {}

  const Sharding &getSharding(Value value) const { return meshes.getLayout(value).sharding; }
  /// Of moving a tensor like `like` from the sharding of `from` to that of `to`.
  double price(Value like, Value from, Value to) const {
    return estimateReshard(like, getSharding(from), getSharding(to));
  }
  double price(ReshardOp op) const { return price(op, op.getInput(), op); }
  bool involvesPartial(ReshardOp op) const {
    return getSharding(op.getInput()).isPartial() || getSharding(op).isPartial();
  }

  MeshTable &meshes;
};

/// A reshard of a reshard that nothing else uses goes straight to its target. So does a shift.
struct MergeChain : ReshardPattern<ReshardOp> {
  using ReshardPattern::ReshardPattern;

  LogicalResult matchAndRewrite(ReshardOp op, PatternRewriter &rewriter) const override {
    if (auto shift = op.getInput().getDefiningOp<ShiftOp>();
        shift && shift->hasOneUse() && !shift.getBase() && !involvesPartial(op) && price(op) > 0) {
      rewriter.replaceOpWithNewOp<ShiftOp>(op, op.getType(), shift.getInput(), shift.getOffset(),
                                           Value());
      return success();
    }
    auto first = op.getInput().getDefiningOp<ReshardOp>();
    if (!first ||
        price(op, first.getInput(), op) > price(op) + (first->hasOneUse() ? price(first) : -1))
      return failure();
    rewriter.modifyOpInPlace(op, [&] { op.setOperand(first.getInput()); });
    return success();
  }
};

/// A cast that narrows goes before the reshard that feeds it.
struct NarrowFirst : ReshardPattern<CastOp> {
  using ReshardPattern::ReshardPattern;

  LogicalResult matchAndRewrite(CastOp op, PatternRewriter &rewriter) const override {
    auto reshard = op.getInput().getDefiningOp<ReshardOp>();
    if (!reshard || !reshard->hasOneUse() || involvesPartial(reshard) ||
        price(op, reshard.getInput(), op) >= price(reshard))
      return failure();
    Type narrow = withElementType(reshard.getInput().getType(), op.getType().getElementType());
    Value cast = CastOp::create(rewriter, op.getLoc(), narrow, reshard.getInput());
    rewriter.replaceOp(op, ReshardOp::create(rewriter, reshard.getLoc(), op.getType(), cast));
    return success();
  }
};

/// A reshard goes before a cast that widens, or before a broadcast.
struct ExpandLast : ReshardPattern<ReshardOp> {
  using ReshardPattern::ReshardPattern;

  LogicalResult matchAndRewrite(ReshardOp op, PatternRewriter &rewriter) const override {
    auto producer = op.getInput().getDefiningOp<ShardingRuleOpInterface>();
    if (!isa_and_present<CastOp, BroadcastOp>(producer.getOperation()) ||
        getSharding(op).isPartial())
      return failure();
    Value input = producer->getOperand(0);
    // Addends cannot be cast one by one.
    if (isa<CastOp>(producer) && getSharding(input).isPartial())
      return failure();
    Hint wanted{&getSharding(op), 0, /*isResult=*/true};
    Assignment moved = enumerateAssignments(producer, producer.getShardingRule(), wanted).front();
    if (estimateReshard(input, getSharding(input), moved.operands[0]) >= price(op))
      return failure();
    Value resharded = ReshardOp::create(rewriter, op.getLoc(),
                                        meshes.getType(input.getType(), moved.operands[0]), input);
    Operation *expanded = rewriter.clone(*producer);
    expanded->setOperand(0, resharded);
    expanded->getResult(0).setType(op.getType());
    rewriter.replaceOp(op, expanded);
    return success();
  }
};

/// An elementwise op on values that were each reduced for it alone works on the addends instead.
struct ReduceOnce : OpInterfaceRewritePattern<ShardingRuleOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(ShardingRuleOpInterface op,
                                PatternRewriter &rewriter) const override {
    SmallVector<Value> addends;
    for (Value operand : op->getOperands())
      if (auto reshard = operand.getDefiningOp<ReshardOp>(); reshard && reshard->hasOneUse())
        addends.push_back(reshard.getInput());
    if (addends.size() < 2 || addends.size() != op->getNumOperands() || !isElementwise(op) ||
        !llvm::all_equal(TypeRange(ValueRange(addends))))
      return failure();
    ShardingAttr pending = getShardingAttr(addends[0].getType());
    if (pending.getPartialAxes().empty() ||
        llvm::none_of(op.getShardingRule().commutations, [&](const Commutation &commutation) {
          return commutation.reduction == toReduction(pending.getPartialKind()) &&
                 commutation.operands.size() == addends.size();
        }))
      return failure();
    Operation *combined = rewriter.clone(*op);
    combined->setOperands(addends);
    combined->getResult(0).setType(addends[0].getType());
    rewriter.replaceOpWithNewOp<ReshardOp>(op, op->getResult(0).getType(), combined->getResult(0));
    return success();
  }
};

/// A copy of `original` that `user` now starts from is needed in the task of `user`, if that is
/// the earlier one, and so are the copies that it starts from itself.
void takeOverTags(Value copy, ReshardOp user, Value original) {
  auto getTask = [](Location location) {
    int64_t stage = getStage(location).value_or(0);
    return std::pair(isBackward(location), isBackward(location) ? -stage : stage);
  };
  for (; copy != original; copy = copy.getDefiningOp()->getOperand(0))
    if (getTask(user.getLoc()) < getTask(copy.getLoc()))
      copy.getDefiningOp()->setLoc(user.getLoc());
}

/// Lets the reshards of one value start from each other: the dearest first, since it tends to hold
/// the most. `reshards` is in the order of the block.
void shareSources(MutableArrayRef<ReshardOp> reshards, MeshTable &meshes) {
  auto price = [&](Value from, Value to) {
    return estimateReshard(from, meshes.getLayout(from).sharding, meshes.getLayout(to).sharding);
  };
  Value original = reshards.front().getInput();
  Operation *earliest = reshards.front();
  SmallVector<ReshardOp> byPrice(reshards);
  // Those that leave a stage come last: they can start from a sum that the stage finishes anyway.
  auto getRank = [&](ReshardOp op) {
    bool leaves =
        meshes.getLayout(op.getType()).sharding.mesh != meshes.getLayout(original).sharding.mesh;
    return std::pair(leaves && getStage(op.getLoc()), -price(original, op));
  };
  llvm::stable_sort(byPrice, [&](ReshardOp a, ReshardOp b) { return getRank(a) < getRank(b); });

  SmallVector<Value> copies = {original};
  bool isShared = false;
  for (ReshardOp reshard : byPrice) {
    Value source = *llvm::min_element(
        copies, [&](Value a, Value b) { return price(a, reshard) < price(b, reshard); });
    reshard.setOperand(source);
    isShared |= source != original;
    takeOverTags(source, reshard, original);
    if (!meshes.getLayout(reshard.getType()).sharding.isPartial())
      copies.push_back(reshard);
  }
  if (!isShared)
    return;
  // Sources must come before their users, so all move up, in the order in which they chose.
  auto place = std::next(earliest->getIterator());
  while (llvm::is_contained(reshards, &*place))
    ++place;
  for (ReshardOp reshard : byPrice)
    reshard->moveBefore(&*place);
}

struct OptimizeReshards : impl::OptimizeReshardsBase<OptimizeReshards> {
  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Sharded)))
      return signalPassFailure();
    MeshTable meshes(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add<MergeChain, NarrowFirst, ExpandLast>(&getContext(), meshes);
    patterns.add<ReduceOnce>(&getContext());
    FrozenRewritePatternSet frozen(std::move(patterns));

    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      // The program is right at every step, so it does not matter whether this converges. With one
      // block and no branches, simplifying regions would only walk the function again.
      (void)applyPatternsGreedily(
          function, frozen,
          GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
              GreedySimplifyRegionLevel::Disabled));
      llvm::MapVector<Value, SmallVector<ReshardOp>> bySource;
      for (ReshardOp reshard : function.getOps<ReshardOp>())
        bySource[reshard.getInput()].push_back(reshard);
      for (auto &[source, reshards] : bySource)
        if (reshards.size() > 1)
          shareSources(reshards, meshes);
    }
  }
};

} // namespace
} // namespace meshfuse
