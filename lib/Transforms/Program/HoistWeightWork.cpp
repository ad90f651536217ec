// Functions are handled callees first. The weight work of `f` becomes a function `f.bind`, and each
// call of `f` gets a call of `f.bind` before it, which is weight work of the caller in its turn. So
// twelve layers are bound by twelve calls of one function, and nothing is unrolled.

#include "PassSupport.h"
#include "Program/CombinedWeights.h"
#include "Program/Panels.h"
#include "Program/StepPanels.h"
#include "Program/WeightAnalysis.h"
#include "Views.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_HOISTWEIGHTWORK
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// The part of a function that runs when weights are bound.
struct BindSlice {
  /// In their order.
  SmallVector<Operation *> ops;
  /// The arguments that those ops read, and their results that the rest of the function reads.
  SmallVector<BlockArgument> weights;
  SmallVector<Value> prepared;
};

class Hoister {
public:
  Hoister(ModuleOp module, bool pack)
      : symbols(module), meshes(module), analysis(module),
        combined(findCombinedWeights(module, analysis)), pack(pack) {
    module.walk([&](CallOp call) { callers[call.getCallee()].push_back(call); });
  }

  void hoistFrom(func::FuncOp function) {
    DenseSet<Operation *> worthKeeping = findWorthKeeping(function);
    if (pack)
      packWeights(function, worthKeeping);
    BindSlice slice = findSlice(function, worthKeeping);
    if (slice.prepared.empty())
      return;
    func::FuncOp bind = outline(function, slice);
    unsigned firstPrepared = function.getNumArguments();
    passPreparedValues(function, slice);
    if (function.getName() == kMainName)
      connectToMain(function, bind, slice, firstPrepared);
    else
      connectToCallers(function, bind, slice, firstPrepared);
  }

private:
  /// The bytes of `value` on all its devices together.
  double getFootprint(Value value) {
    const TensorLayout &layout = meshes.getLayout(value);
    const Sharding &sharding = layout.sharding;
    return static_cast<double>(layout.globalBytes()) *
           static_cast<double>(sharding.mesh.sizeOf(sharding.replicaAxes()) *
                               sharding.mesh.sizeOf(sharding.partialAxes));
  }

  /// The weight work whose results take no more memory than the weights that they come from.
  DenseSet<Operation *> findWorthKeeping(func::FuncOp function) {
    DenseSet<Operation *> worthKeeping;
    DenseMap<Value, double> budgets;
    for (BlockArgument argument : function.getArguments())
      budgets[argument] = getFootprint(argument);
    for (Operation &op : function.getOps()) {
      if (op.getNumResults() == 0 || !analysis.dependsOnlyOnWeights(op.getResult(0)))
        continue;
      double budget = 0;
      for (Value operand : llvm::SetVector<Value>(op.operand_begin(), op.operand_end()))
        budget += budgets.lookup(operand);
      double footprint = 0;
      for (Value result : op.getResults()) {
        footprint += getFootprint(result);
        budgets[result] = bindCalls.contains(&op) ? getFootprint(result) : budget;
      }
      // Views and broadcasts cost a run nothing, and hide from its kernels what they could use.
      bool isFree = getFusionKind(&op) == FusionKind::View || isa<BroadcastOp>(op);
      if (bindCalls.contains(&op) || (footprint <= budget && !isFree))
        worthKeeping.insert(&op);
    }
    return worthKeeping;
  }

  /// Packs the operands of a run's products that are in memory once the weights are bound. A
  /// weight that binding combines with another is not packed: the executor keeps only the weights
  /// that runs read, and it needs this one whenever the other is bound again.
  void packWeights(func::FuncOp function, DenseSet<Operation *> &worthKeeping) {
    auto isBound = [&](Value value) {
      value = skipViews(value);
      return analysis.dependsOnlyOnWeights(value) &&
             (isa<BlockArgument>(value) ? !combined.contains(value)
                                        : worthKeeping.contains(value.getDefiningOp()));
    };
    PanelPacker packer(meshes);
    for (EinsumOp product : function.getOps<EinsumOp>())
      for (unsigned side : {0U, 1U})
        if (analysis.get(product) == WeightAnalysis::Source::Inputs &&
            isBound(product.getOperand(side)))
          if (Operation *panels = packer.pack(product, side))
            worthKeeping.insert(panels);
  }

  BindSlice findSlice(func::FuncOp function, const DenseSet<Operation *> &worthKeeping) {
    DenseSet<Value> readByRun(llvm::from_range, getReturn(function)->getOperands());
    DenseSet<Value> readByBind;
    BindSlice slice;
    SmallVector<Operation *> ops = listOps(function);
    for (Operation *op : llvm::reverse(ops)) {
      auto isReadBy = [&](const DenseSet<Value> &read) {
        return llvm::any_of(op->getResults(), [&](Value result) { return read.contains(result); });
      };
      bool isKept = worthKeeping.contains(op);
      if (isReadBy(readByBind) || (isKept && isReadBy(readByRun))) {
        slice.ops.push_back(op);
        readByBind.insert_range(op->getOperands());
      }
      if (!isKept && isReadBy(readByRun))
        readByRun.insert_range(op->getOperands());
    }
    std::ranges::reverse(slice.ops);
    for (Operation *op : slice.ops)
      for (Value result : op->getResults())
        if (worthKeeping.contains(op) && readByRun.contains(result))
          slice.prepared.push_back(result);
    llvm::copy_if(function.getArguments(), std::back_inserter(slice.weights),
                  [&](Value argument) { return readByBind.contains(argument); });
    return slice;
  }

  func::FuncOp outline(func::FuncOp function, const BindSlice &slice) {
    OpBuilder builder(function.getContext());
    auto bind =
        func::FuncOp::create(builder, function.getLoc(), (function.getName() + ".bind").str(),
                             builder.getFunctionType({}, {}));
    symbols.insert(bind, function->getIterator());
    builder.setInsertionPointToStart(bind.addEntryBlock());
    IRMapping mapping;
    for (BlockArgument weight : slice.weights)
      mapping.map(weight, bind.front().addArgument(weight.getType(), weight.getLoc()));
    for (Operation *op : slice.ops)
      builder.clone(*op, mapping);
    func::ReturnOp::create(
        builder, function.getLoc(),
        llvm::map_to_vector(slice.prepared, [&](Value value) { return mapping.lookup(value); }));
    updateFunctionType(bind);
    return bind;
  }

  /// Appends the prepared values to the arguments of `function`, and drops the work behind them.
  static void passPreparedValues(func::FuncOp function, const BindSlice &slice) {
    for (Value value : slice.prepared)
      value.replaceAllUsesWith(function.front().addArgument(value.getType(), value.getLoc()));
    SmallVector<DictionaryAttr> attributes;
    function.getAllArgAttrs(attributes);
    attributes.resize(function.front().getNumArguments());
    updateFunctionType(function);
    function.setAllArgAttrs(attributes);
    eraseDeadOps(function);
  }

  static void connectToMain(func::FuncOp main, func::FuncOp bind, const BindSlice &slice,
                            unsigned firstPrepared) {
    Builder builder(main.getContext());
    bind->setAttr(attr::kBind, builder.getDenseI64ArrayAttr(llvm::map_to_vector(
                                   slice.weights, [](BlockArgument weight) -> int64_t {
                                     return weight.getArgNumber();
                                   })));
    SmallVector<DictionaryAttr> attributes;
    main.getAllArgAttrs(attributes);
    for (auto [index, dictionary] : llvm::enumerate(llvm::drop_begin(attributes, firstPrepared)))
      dictionary = builder.getDictionaryAttr(builder.getNamedAttr(
          attr::kPrepared, builder.getI64IntegerAttr(static_cast<int64_t>(index))));
    main.setAllArgAttrs(attributes);
  }

  void connectToCallers(func::FuncOp function, func::FuncOp bind, const BindSlice &slice,
                        unsigned firstPrepared) {
    bind.setPrivate();
    BitVector unused(firstPrepared + slice.prepared.size());
    for (BlockArgument weight : slice.weights)
      unused[weight.getArgNumber()] =
          weight.use_empty() && !getAliasedResult(function, weight.getArgNumber());
    // Calls with the same weights, such as micro-batches, share what is prepared from them.
    DenseMap<std::pair<Block *, SmallVector<Value>>, CallOp> shared;
    for (CallOp call : callers.lookup(function.getName())) {
      OpBuilder builder(call);
      SmallVector<Value> inputs = llvm::map_to_vector(slice.weights, [&](BlockArgument weight) {
        return call.getOperand(weight.getArgNumber());
      });
      CallOp &bindCall = shared[{call->getBlock(), inputs}];
      if (!bindCall) {
        bindCall =
            CallOp::create(builder, call.getLoc(), bind.getResultTypes(), bind.getName(), inputs);
        analysis.update(bindCall);
        bindCalls.insert(bindCall);
      }
      call.getInputsMutable().append(bindCall.getOutputs());
      call->eraseOperands(unused);
    }
    (void)function.eraseArguments(unused);
  }

  SymbolTable symbols;
  MeshTable meshes;
  WeightAnalysis analysis;
  DenseSet<Value> combined;
  bool pack;
  DenseMap<StringRef, SmallVector<CallOp>> callers;
  DenseSet<Operation *> bindCalls;
};

struct HoistWeightWork : impl::HoistWeightWorkBase<HoistWeightWork> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Sharded)))
      return signalPassFailure();
    Hoister hoister(getOperation(), pack);
    for (func::FuncOp function : getFunctionsBottomUp(getOperation()))
      hoister.hoistFrom(function);
    if (pack && failed(packForMicrobatches(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace meshfuse
