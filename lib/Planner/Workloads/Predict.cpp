// The compiler's stages up to the last pass, and then the simulator in place of code generation.

#include "meshfuse/Planner/Predict.h"

#include "Training/Pipelines/Samples.h"
#include "Workloads/ReadWorkload.h"

#include "meshfuse/Compiler/Stages.h"
#include "meshfuse/Dialect/Program.h"
#include "meshfuse/Dialect/Training.h"
#include "meshfuse/Dialect/Types.h"

namespace meshfuse::planner {
namespace {

/// Of stages times micro-batches. Each takes about two kilobytes in a workload.
constexpr int64_t kMaxForwardTasks = 1 << 20;

PipelineOptions getPipelineOptions(Target target, const Software &software) {
  return {.cuda = target == Target::CUDA,
          .reduceInHalf = software.reduceInHalf,
          .noPackedWeights = software.noPackedWeights,
          .noFusedAttention = !software.fusesAttention,
          .noChunkedProducts = !software.chunksProducts};
}

int64_t countExamples(mlir::ModuleOp module) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>(kMainName);
  for (mlir::BlockArgument argument : main.getArguments()) {
    auto dim = main.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(), attr::kBatch);
    // The passes refuse a dimension that the argument lacks.
    if (dim && dim.getValue().ult(shapeOf(argument).size()))
      return shapeOf(argument)[dim.getValue().getZExtValue()];
  }
  return 0;
}

Status checkTaskCount(mlir::ModuleOp module) {
  // Parsing or the plan has checked the settings.
  PipelineSettings pipeline = getPipelineSettings(module).value_or(PipelineSettings());
  if (pipeline.microbatches * std::ssize(pipeline.stages) > kMaxForwardTasks)
    return Error(
        "a pipeline of ", pipeline.microbatches, " micro-batches on ", pipeline.stages.size(),
        " stages is too long to simulate; their product can be at most ", kMaxForwardTasks);
  return {};
}

Expected<std::optional<Workload>> runAndRead(const Model &model, const std::optional<Plan> &plan,
                                             const PipelineOptions &options, bool samples) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgram(model.source, model.name, context));
  if (plan)
    MF_TRY(applyPlan(*module, *plan));
  MF_TRY(checkTaskCount(*module));
  int64_t examples = countExamples(*module);
  if (samples)
    allowSampling(*module);

  mlir::PassManager manager(&context);
  // As in a compile, each pass checks what it relies on.
  manager.enableVerifier(false);
  buildPipeline(manager, options);
  MF_TRY(runPasses(manager, *module));
  std::optional<Workload> workload =
      readWorkload(*module, options.cuda ? Target::CUDA : Target::CPU);
  if (workload)
    workload->examples = examples;
  return workload;
}

/// For software that sends f32 tensors in 16 bits. No pass does that, since it would change the
/// results, so only the bytes that move are halved: kernels and memory stay as they were compiled.
void halveExchanges(Workload &workload) {
  for (Exchange &exchange : workload.exchanges)
    if (exchange.source.type == ElementType::F32)
      exchange.source.type = exchange.target.type = ElementType::F16;
}

} // namespace

Expected<Workload> makeWorkload(const Model &model, const std::optional<Plan> &plan, Target target,
                                const Software &software) {
  PipelineOptions options = getPipelineOptions(target, software);
  MF_ASSIGN(std::optional<Workload> workload, runAndRead(model, plan, options, /*samples=*/true));
  if (!workload) {
    MF_ASSIGN(workload, runAndRead(model, plan, options, /*samples=*/false));
  }
  if (software.sendsInHalf)
    halveExchanges(*workload);
  return std::move(*workload);
}

Expected<Simulation> predict(const Model &model, const std::optional<Plan> &plan,
                             const Cluster &cluster, const Software &software,
                             const SimulationOptions &options) {
  MF_ASSIGN(Workload workload, makeWorkload(model, plan, cluster.target, software));
  return simulate(workload, cluster, software, options);
}

} // namespace meshfuse::planner
