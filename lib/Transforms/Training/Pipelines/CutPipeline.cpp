// The steps of the pass: find the chain of micro-batches, give each op of a body a task, make the
// tasks functions, and call those in the schedule's order.

#include "PassSupport.h"
#include "Training/Pipelines/EarlySends.h"
#include "Training/Pipelines/FinalReductions.h"
#include "Training/Pipelines/PipelineFunction.h"
#include "Training/Pipelines/Samples.h"
#include "Training/Stages/Stages.h"

#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_CUTPIPELINE
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

TaskTable describeTasks(const Chain &chain, const PipelineSettings &settings,
                        const StageMeshes &stages) {
  TaskTable tasks;
  tasks.stageCount = std::max<int64_t>(stages.size(), 1);
  tasks.recomputed = settings.recompute;
  llvm::append_range(tasks.meshes, llvm::make_pointee_range(stages.getMeshes()));
  for (func::FuncOp body : chain.bodies)
    for (Operation &op : body.getOps())
      tasks.hasBackward |= isBackward(op.getLoc());
  return tasks;
}

/// Stages on equal meshes share a worker.
PipelineShape getShape(int64_t microbatches, const TaskTable &tasks) {
  PipelineShape shape{{}, microbatches, tasks.hasBackward};
  SmallVector<Mesh> workers;
  for (const Mesh &mesh : tasks.meshes) {
    shape.workers.push_back(llvm::find(workers, mesh) - workers.begin());
    if (shape.workers.back() == std::ssize(workers))
      workers.push_back(mesh);
  }
  shape.workers.resize(tasks.stageCount);
  return shape;
}

LogicalResult cut(ModuleOp module, const Chain &chain, SymbolTable &symbols) {
  FailureOr<PipelineSettings> settings = getPipelineSettings(module);
  if (failed(settings))
    return failure();
  MeshTable meshes(module);
  TaskTable tasks = describeTasks(chain, *settings, StageMeshes(module, meshes));
  ArrayRef<int64_t> samples = getSamples(module);
  PipelineShape shape =
      getShape(samples.empty() ? std::ssize(chain.calls) : samples.back() + 1, tasks);
  Expected<PipelineSchedule> schedule = makeSchedule(settings->schedule, shape);
  if (!schedule.ok())
    return emitError(module.getLoc()) << schedule.error().message();
  tasks.splitsBackward = schedule->splitsBackward();

  simplifyTransfers(chain, meshes);
  UpdateFinder finder(symbols);
  WeightWorkSplitter splitter(symbols, meshes, finder);
  SmallVector<CutBody> bodies;
  for (func::FuncOp body : chain.bodies) {
    FailureOr<Homes> homes = assignTasks(body, tasks, finder, splitter, meshes);
    if (failed(homes))
      return failure();
    std::string suffix = bodies.empty() ? "" : concat(".", bodies.size());
    bodies.push_back({body, outlineParts(body, *homes, tasks.getNames(suffix), symbols, meshes)});
  }
  auto byCall = llvm::map_to_vector(chain.calls, [&](CallOp call) -> const CutBody * {
    return llvm::find_if(bodies,
                         [&](CutBody &body) { return body.whole.getName() == call.getCallee(); });
  });
  auto byMicrobatch = llvm::map_to_vector(llvm::seq(shape.microbatches), [&](int64_t index) {
    return byCall[samples.empty() ? index : findSample(samples, index)];
  });
  std::vector<Action> actions = orderActions(byMicrobatch, tasks, *schedule, shape, symbols);
  if (!samples.empty())
    actions = sampleActions(actions, samples);
  CallOp pipeline = replaceChain(chain, byCall, actions, symbols);
  // Between its halves, a task would keep the values of all its recomputed calls at once.
  if (tasks.hasBackward && !tasks.splitsBackward && !settings->recomputeCalls)
    sendBeforeWeightWork(symbols.lookup<func::FuncOp>(pipeline.getCallee()), splitter, meshes);
  moveReductionsIntoTasks(pipeline, symbols, meshes);
  return success();
}

struct CutPipeline : impl::CutPipelineBase<CutPipeline> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyStage(module, Stage::Lowered)))
      return signalPassFailure();
    SymbolTable symbols(module);
    auto main = symbols.lookup<func::FuncOp>(kMainName);
    FailureOr<Chain> chain = findChain(main, symbols);
    if (failed(chain))
      return signalPassFailure();
    if (chain->calls.empty())
      return;
    if (failed(cut(module, *chain, symbols)))
      return signalPassFailure();
    eraseDeadOps(main);
    eraseUncalledFunctions(module);
  }
};

} // namespace
} // namespace meshfuse
