// The function has its waits from the start, and so `--mf-schedule` leaves its order alone.

#include "Training/Pipelines/PipelineFunction.h"

#include "Aliases.h"
#include "PassSupport.h"
#include "Training/Pipelines/Samples.h"

#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse {
namespace {

constexpr StringLiteral kPipelineName = "pipeline";

class PipelineBuilder {
public:
  PipelineBuilder(const Chain &chain, ArrayRef<const CutBody *> bodies)
      : chain(chain), builder(chain.calls.front()->getContext()),
        function(func::FuncOp::create(builder, chain.calls.front()->getLoc(), kPipelineName,
                                      builder.getFunctionType({}, {}))) {
    function.setPrivate();
    function.setNoInline(true);
    builder.setInsertionPointToStart(function.addEntryBlock());
    for (const Chain::Accumulator &accumulator : chain.accumulators)
      accumulators.push_back(addArgument(accumulator.initial));
    for (auto [call, body] : llvm::zip_equal(chain.calls, bodies))
      microbatches.push_back({call, body});
  }

  /// Null if the task is empty.
  Operation *call(int64_t index, unsigned task) {
    Microbatch &microbatch = microbatches[index];
    const Part &part = microbatch.body->parts[task];
    if (!part.function)
      return nullptr;
    for (Value input : part.inputs)
      provide(microbatch, input);
    CallOp made = callPart(builder, microbatch.call.getLoc(), part, microbatch.values);
    made->setAttr(attr::kMicrobatch, builder.getI64IntegerAttr(index));
    for (Value output : part.outputs)
      for (OpOperand &use : output.getUses())
        if (isa<func::ReturnOp>(use.getOwner()))
          accumulators[use.getOperandNumber()] = microbatch.values.lookup(output);
    return made;
  }

  Operation *start(int64_t index, Operation *transfer) {
    return start(microbatches[index], transfer);
  }

  /// Ends the function, and calls it in place of the chain.
  CallOp finish(SymbolTable &symbols) {
    func::ReturnOp::create(builder, function.getLoc(), accumulators);
    updateFunctionType(function);
    Aliases aliases;
    for (unsigned index = 0; index < accumulators.size(); ++index)
      aliases.emplace_back(index, index);
    addAliases(function, aliases);
    CallOp last = chain.calls.back();
    symbols.insert(function, last->getParentOp()->getIterator());

    builder.setInsertionPoint(last);
    // Accumulators that share their zeros would have to copy them.
    for (Value &initial : MutableArrayRef(operands).take_front(accumulators.size()))
      if (getFusionKind(initial.getDefiningOp()) == FusionKind::Indexing)
        initial = builder.clone(*initial.getDefiningOp())->getResult(0);
    auto pipeline = CallOp::create(builder, function.getLoc(), function.getResultTypes(),
                                   function.getName(), operands);
    last->replaceAllUsesWith(pipeline);
    for (CallOp call : llvm::reverse(chain.calls))
      call.erase();
    return pipeline;
  }

private:
  struct Microbatch {
    CallOp call;
    const CutBody *body = nullptr;
    /// What the body's values are in the new function, once they are complete.
    IRMapping values;
    llvm::SmallMapVector<Operation *, Operation *, 4> starts;
  };

  Value addArgument(Value operand) {
    operands.push_back(operand);
    return function.front().addArgument(operand.getType(), operand.getLoc());
  }

  /// What an operand of the chain is in the new function.
  Value import(Value operand) {
    Value &imported = imports[operand];
    if (imported)
      return imported;
    // Each micro-batch has its index, which would else be an argument too.
    auto constant = operand.getDefiningOp<ConstantOp>();
    return imported = constant && shapeOf(operand).empty() ? builder.clone(*constant)->getResult(0)
                                                           : addArgument(operand);
  }

  /// Completes `value`: an argument of the body, an output of a task or the target of a transfer.
  void provide(Microbatch &microbatch, Value value) {
    if (microbatch.values.contains(value))
      return;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned number = argument.getArgNumber();
      std::optional<unsigned> result = getAliasedResult(microbatch.body->whole, number);
      microbatch.values.map(value, result ? accumulators[*result]
                                          : import(microbatch.call.getOperand(number)));
      return;
    }
    Operation *started = start(microbatch, value.getDefiningOp());
    auto wait = WaitOp::create(builder, started->getLoc(), started->getResultTypes(),
                               started->getResults());
    microbatch.values.map(value, wait.getResult(0));
  }

  /// Starts `transfer`, unless it has been started.
  Operation *start(Microbatch &microbatch, Operation *transfer) {
    if (Operation *started = microbatch.starts.lookup(transfer))
      return started;
    provide(microbatch, transfer->getOperand(0));
    IRMapping source;
    source.map(transfer->getOperand(0), microbatch.values.lookup(transfer->getOperand(0)));
    return microbatch.starts[transfer] = builder.clone(*transfer, source);
  }

  const Chain &chain;
  OpBuilder builder;
  func::FuncOp function;
  /// The caller's value for each argument. The accumulators come first.
  SmallVector<Value> operands;
  DenseMap<Value, Value> imports;
  /// As the tasks so far have left them.
  SmallVector<Value> accumulators;
  std::vector<Microbatch> microbatches;
};

} // namespace

CallOp replaceChain(const Chain &chain, ArrayRef<const CutBody *> bodies, ArrayRef<Action> actions,
                    SymbolTable &symbols) {
  PipelineBuilder builder(chain, bodies);
  for (const Action &action : actions) {
    Operation *op = action.transfer ? builder.start(action.microbatch, action.transfer)
                                    : builder.call(action.microbatch, action.task);
    if (op && !action.places.empty())
      setRepeats(op, static_cast<int32_t>(action.microbatch), action.places);
  }
  return builder.finish(symbols);
}

SmallVector<CallOp> findLastTasks(func::FuncOp pipeline, MeshTable &meshes) {
  SmallVector<Mesh> busy;
  SmallVector<CallOp> tasks;
  for (Operation &op : llvm::reverse(pipeline.front())) {
    auto call = dyn_cast<CallOp>(op);
    const Mesh *mesh = call ? &meshes.getLayout(call.getResult(0)).sharding.mesh : nullptr;
    if (!mesh || llvm::is_contained(busy, *mesh))
      continue;
    busy.push_back(*mesh);
    tasks.push_back(call);
  }
  return tasks;
}

} // namespace meshfuse
