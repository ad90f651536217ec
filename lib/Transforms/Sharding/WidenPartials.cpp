// Each op that makes, passes or reduces a pending half-precision sum is redone in f32 and followed
// by a cast. The next such op takes the value from before that cast, so only the last one remains.

#include "PassSupport.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_WIDENPARTIALS
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

class Widener {
public:
  explicit Widener(func::FuncOp function) : function(function) {}

  void run() {
    for (Operation *op : listOps(function)) {
      if (isa<ReshardOp>(op) ? rounds(op->getOperand(0)) : shouldWiden(op))
        widen(op);
    }
    eraseDeadOps(function);
  }

private:
  static bool isPendingHalf(Value value) {
    ShardingAttr sharding = getShardingAttr(value.getType());
    Combiner kind = sharding.getPartialKind();
    return isHalf(elementTypeOf(value)) && !sharding.getPartialAxes().empty() &&
           (kind == Combiner::Sum || kind == Combiner::Prod);
  }

  /// Whether reducing `value` in its own type would round.
  bool rounds(Value value) const { return isPendingHalf(value) && !exact.contains(value); }

  bool shouldWiden(Operation *op) {
    auto ruled = dyn_cast<ShardingRuleOpInterface>(op);
    if (!(getFusionKind(op) || isa<ShiftOp>(op)) || !isPendingHalf(op->getResult(0)))
      return false;
    // A lookup in a split table has one addend that is not zero, and so does any rearrangement of
    // it.
    bool selects = ruled && llvm::any_of(ruled.getShardingRule().factors,
                                         [](const Factor &factor) { return factor.selects; });
    bool rearranges =
        getFusionKind(op) == FusionKind::View || getFusionKind(op) == FusionKind::Indexing;
    if (selects ? !isPendingHalf(op->getOperand(0))
                : rearranges && op->getNumOperands() == 1 && exact.contains(op->getOperand(0))) {
      exact.insert(op->getResult(0));
      return false;
    }
    return true;
  }

  static RankedTensorType getWideType(Value value) {
    return withElementType(value.getType(), Float32Type::get(value.getContext()));
  }

  void widen(Operation *op) {
    OpBuilder builder(op);
    // Products and reductions read half types and give f32 themselves.
    std::optional<FusionKind> kind = getFusionKind(op);
    bool readsHalf = kind == FusionKind::Product || kind == FusionKind::Reduce;
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (Value known = wide.lookup(value))
        operand.set(known);
      else if (isHalf(elementTypeOf(value)) && !readsHalf)
        operand.set(CastOp::create(builder, op->getLoc(), getWideType(value), value));
    }

    Value result = op->getResult(0);
    builder.setInsertionPointAfter(op);
    auto narrow = CastOp::create(builder, op->getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(narrow, narrow);
    result.setType(getWideType(result));
    if (isPendingHalf(narrow))
      wide[narrow] = result;
  }

  func::FuncOp function;
  /// For a pending value, itself before rounding.
  DenseMap<Value, Value> wide;
  DenseSet<Value> exact;
};

struct WidenPartials : impl::WidenPartialsBase<WidenPartials> {
  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Sharded)))
      return signalPassFailure();
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      Widener(function).run();
  }
};

} // namespace
} // namespace meshfuse
