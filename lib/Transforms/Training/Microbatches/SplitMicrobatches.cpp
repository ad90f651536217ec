// The unsplit function stays as it is but for the values that accumulators replace. What the calls
// read then moves before them, what nothing reads any more is erased, and the rest is the epilogue.

#include "PassSupport.h"
#include "Training/Microbatches/Body.h"
#include "Training/Pipelines/Samples.h"
#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_SPLITMICROBATCHES
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// The number of rows that the batch arguments of `main` agree on.
FailureOr<int64_t> countRows(func::FuncOp main, int64_t microbatches) {
  std::optional<int64_t> rows;
  for (BlockArgument argument : main.getArguments()) {
    std::optional<BatchDim> at = getBatchDim(argument);
    if (!at)
      continue;
    auto fail = [&] {
      return emitError(argument.getLoc()) << "argument " << argument.getArgNumber() << " has ";
    };
    int64_t size = shapeOf(argument)[at->dim];
    if (rows && *rows != size)
      return fail() << "a batch of " << size << " rows, but an earlier one has " << *rows;
    if (size < microbatches)
      return fail() << "a batch of " << size << " rows, too few for " << microbatches
                    << " micro-batches";
    rows = size;
  }
  if (!rows)
    return emitError(main.getLoc(), "micro-batches need an argument with 'mf.batch'");
  return *rows;
}

/// Moves `last`, and all that it depends on, to the start of its function.
void moveToFront(Operation *last) {
  Block *block = last->getBlock();
  DenseSet<Operation *> needed = {last};
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*block)) {
    if (!needed.contains(&op))
      continue;
    ops.push_back(&op);
    for (Value operand : op.getOperands())
      if (Operation *producer = operand.getDefiningOp())
        needed.insert(producer);
  }
  for (Operation *op : ops)
    if (op != &block->front())
      op->moveBefore(&block->front());
}

class Splitter {
public:
  Splitter(ModuleOp module, const PipelineSettings &pipeline, int64_t zero)
      : module(module), symbols(module), meshes(module), scopes(symbols),
        builder(module.getContext()), count(pipeline.microbatches), schedule(pipeline.schedule),
        zero(zero) {}

  /// Leaves the module as it was after an error.
  LogicalResult run(func::FuncOp unsplit) {
    FailureOr<int64_t> counted = countRows(unsplit, count);
    if (failed(counted))
      return failure();
    total = *counted;
    OwningOpRef<func::FuncOp> main = unsplit.clone();
    BatchAnalysis analysis(meshes, total, /*gathersParameters=*/zero == 3);
    if (failed(scopes.open(*main, total)) || failed(analysis.run(*main)))
      return failure();
    Accumulation plan =
        planAccumulation(*main, analysis, meshes, getRows(0), /*shardsGradients=*/zero >= 2);
    if (plan.accumulators.empty())
      return success();

    BodySource source{*main, analysis, plan, meshes, scopes};
    SmallVector<CallOp> calls = buildCalls(source, unsplit);
    moveToFront(calls.back());
    // The calls stand together, after the constants that number them.
    for (CallOp call : ArrayRef(calls).drop_back())
      call->moveBefore(calls.back());
    for (auto [accumulator, state] : llvm::zip_equal(plan.accumulators, calls.back().getOutputs()))
      replace(accumulator, state);
    eraseDeadOps(*main);
    unsplit.getBody().takeBody(main->getBody());
    return success();
  }

private:
  Rows getRows(int64_t index) { return {meshes, total, count, index}; }

  SmallVector<CallOp> buildCalls(BodySource &source, Operation *neighbour) {
    builder.setInsertionPoint(getReturn(source.main));
    SmallVector<Value> states;
    for (const Accumulator &accumulator : source.plan.accumulators) {
      TypedAttr identity = getIdentity(accumulator.reduction, accumulator.type.getElementType());
      states.push_back(
          TensorBuilder(builder, accumulator.value.getLoc()).splat(accumulator.type, identity));
    }
    SmallVector<CallOp> calls;
    func::FuncOp function;
    SmallVector<Value> inputs;
    for (int64_t index : chooseSamples(module, count, total % count, schedule)) {
      if (index == 0 || index == total % count) {
        Body body = buildBody(source, getRows(index));
        function = body.function.release();
        inputs = std::move(body.inputs);
        symbols.insert(function, neighbour->getIterator());
      }
      calls.push_back(buildCall(function, states, inputs, index));
      calls.back()->setAttr(attr::kMicrobatch, builder.getI64IntegerAttr(std::ssize(calls) - 1));
      states = calls.back().getOutputs();
    }
    return calls;
  }

  CallOp buildCall(func::FuncOp body, ArrayRef<Value> states, ArrayRef<Value> inputs,
                   int64_t index) {
    SmallVector<Value> operands(states);
    llvm::append_range(operands, inputs);
    TensorBuilder build(builder, body.getLoc());
    for (auto [operand, type] : llvm::zip_equal(operands, body.getArgumentTypes()))
      if (!operand)
        operand = build.splat(type, builder.getI64IntegerAttr(index));
    return CallOp::create(builder, body.getLoc(), body.getResultTypes(), body.getName(), operands);
  }

  /// Replaces the accumulator's value by its last `state`.
  void replace(const Accumulator &accumulator, Value state) {
    Value value = accumulator.value;
    builder.setInsertionPointAfter(value.getDefiningOp());
    TensorBuilder build(builder, value.getLoc());
    Type reduced = getReducedType(meshes, value.getType());
    if (accumulator.batch)
      state = getRows(0).fromTable(build, state, value.getType(), *accumulator.batch);
    else if (!isSameTensor(state.getType(), reduced))
      state = build.create<CastOp>(reduced, state);
    // Ops take any sharding, and making a reduced value partial again would reduce it twice.
    Value exact = state.getType() == value.getType()
                      ? state
                      : build.create<ReshardOp>(value.getType(), state);
    for (OpOperand &use : llvm::make_early_inc_range(value.getUses()))
      use.set(isa<func::ReturnOp>(use.getOwner()) || reduced == value.getType() ? exact : state);
  }

  ModuleOp module;
  SymbolTable symbols;
  MeshTable meshes;
  Scopes scopes;
  OpBuilder builder;
  int64_t count;
  StringRef schedule;
  int64_t zero;
  int64_t total = 0;
};

bool isSplit(func::FuncOp main) {
  return llvm::any_of(main.getOps<CallOp>(),
                      [](CallOp call) { return call->hasAttr(attr::kMicrobatch); });
}

/// One micro-batch is the whole batch, so a program that cannot be split can still run as it is.
/// Only its savings of memory are lost, and the warning says so.
void splitIfPossible(Splitter &splitter, func::FuncOp main, bool savesMemory) {
  std::optional<std::pair<Location, std::string>> refusal;
  {
    ScopedDiagnosticHandler handler(main.getContext(), [&](Diagnostic &diagnostic) {
      refusal.emplace(diagnostic.getLocation(), diagnostic.str());
    });
    (void)splitter.run(main);
  }
  if (refusal && savesMemory)
    emitWarning(refusal->first) << "the step is not cut into tasks, so it keeps its activations "
                                << "and gathered parameters: " << refusal->second;
}

struct SplitMicrobatches : impl::SplitMicrobatchesBase<SplitMicrobatches> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<PipelineSettings> pipeline = getPipelineSettings(module);
    FailureOr<TrainingSettings> training = getTrainingSettings(module);
    if (failed(pipeline) || failed(training))
      return signalPassFailure();
    bool savesMemory = !pipeline->recompute.empty() || training->zero == 3;
    if (training->program == TrainingSettings::Program::Apply ||
        (pipeline->microbatches == 1 && pipeline->stages.size() <= 1 && !savesMemory))
      return;
    if (failed(verifyStage(module, Stage::Sharded)))
      return signalPassFailure();
    auto main = module.lookupSymbol<func::FuncOp>(kMainName);
    if (isSplit(main))
      return;

    Splitter splitter(module, *pipeline, training->zero);
    if (pipeline->microbatches == 1)
      splitIfPossible(splitter, main, savesMemory);
    else if (failed(splitter.run(main)))
      return signalPassFailure();
    eraseUncalledFunctions(module);
  }
};

} // namespace
} // namespace meshfuse
