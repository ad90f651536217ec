// The layout of Megatron-LM: the first matrix of the attention and of the MLP is split by columns
// and the second by rows, and the embedding by words.

#include "Gpt/Arguments.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace meshfuse::planner {
namespace {

constexpr int64_t kMaxSplitDevices = 1 << 16;

TensorPlan planArgument(const GptArgument &argument, int64_t stage) {
  AxisNames dims(argument.shape.size());
  if (argument.kind != ModelTensor::Kind::Weight && !dims.empty())
    dims[0] = {"dp"};
  if (argument.tensorDim)
    dims[*argument.tensorDim] = {"tp"};
  return {.stage = stage, .dims = dims, .mesh = {}};
}

} // namespace

Status GptSplit::verify(const GptSizes &sizes) const {
  MF_TRY(sizes.verify());
  if (std::min({tensor, data, pipeline, microbatch}) < 1)
    return Error("each degree of parallelism, and the micro-batch, must be at least 1");
  if (std::max({tensor, data, pipeline}) > kMaxSplitDevices ||
      tensor * data * pipeline > kMaxSplitDevices)
    return Error("a split can have at most ", kMaxSplitDevices, " devices");
  if (pipeline > sizes.layers)
    return Error("each of ", pipeline, " stages needs a layer, but there are only ", sizes.layers);
  return {};
}

Expected<Plan> planGpt(const GptSizes &sizes, const GptSplit &split) {
  MF_TRY(split.verify(sizes));
  Plan plan;
  std::vector<DeviceId> devices(split.data * split.tensor);
  for (int64_t stage = 0; stage < split.pipeline; ++stage) {
    std::iota(devices.begin(), devices.end(), static_cast<DeviceId>(stage * std::ssize(devices)));
    MF_ASSIGN(Mesh mesh, Mesh::create({{"dp", split.data}, {"tp", split.tensor}}, devices));
    plan.stages.push_back(mesh);
  }
  int64_t rowsOfReplica = llvm::divideCeilSigned(sizes.batch, split.data);
  plan.microbatches = llvm::divideCeilSigned(rowsOfReplica, split.microbatch);
  plan.recomputeCalls = split.recomputeLayers && sizes.program == GptSizes::Program::Train;

  auto place = [&](const std::vector<GptArgument> &all, const std::string &prefix, int64_t stage) {
    for (const GptArgument &argument : all)
      plan.tensors[prefix + argument.name] = planArgument(argument, stage);
  };
  place(listEmbeddingArguments(sizes), "", 0);
  // Rounding down leaves the last stage, which also has the head, among those with fewer layers.
  for (int64_t layer = 0; layer < sizes.layers; ++layer)
    place(listLayerArguments(sizes), getLayerPrefix(layer), layer * split.pipeline / sizes.layers);
  place(listHeadArguments(sizes), "", split.pipeline - 1);
  return plan;
}

} // namespace meshfuse::planner
