// A workload against the executable of the same program, and its work against sums on paper.

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Executable/Flatten.h"
#include "meshfuse/Planner/Gpt.h"
#include "meshfuse/Planner/Predict.h"

#include <gmock/gmock.h>

#include <filesystem>

namespace meshfuse::planner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <typename T>
T get(Expected<T> result) {
  if (!result.ok()) {
    ADD_FAILURE() << result.error().message();
    return {};
  }
  return std::move(*result);
}

Model loadExample(const std::string &name) {
  return get(Model::load(std::filesystem::path(MESHFUSE_EXAMPLES) / (name + ".mlir")));
}

Model replace(Model model, std::string_view from, std::string_view to) {
  size_t place = model.source.find(from);
  EXPECT_NE(place, std::string::npos) << from;
  model.source.replace(place, from.size(), to);
  return model;
}

/// What one device does in a run. A wait is named with the number of its start.
struct Walk {
  Walk(const Workload &workload, uint32_t deviceClass, DeviceId device)
      : workload(workload), deviceClass(deviceClass), device(device) {
    run(workload.functions.back());
  }

  void run(const WorkFunction &function) {
    std::map<size_t, size_t> started;
    for (const WorkStep &step : function.steps) {
      live += bytesOf(step.allocates);
      mostLive = std::max(mostLive, live);
      if (const auto *call = std::get_if<WorkStep::Call>(&step.action))
        run(workload.functions[call->function]);
      if (const auto *compute = std::get_if<WorkStep::Compute>(&step.action))
        add(step, *compute);
      if (const auto *start = std::get_if<WorkStep::Start>(&step.action);
          start && add(step, *start))
        started[&step - function.steps.data()] = steps.size() - 1;
      if (const auto *wait = std::get_if<WorkStep::Wait>(&step.action);
          wait && started.contains(wait->start))
        steps.push_back(concat(step.name, " ", started[wait->start]));
      live -= bytesOf(step.frees);
    }
  }

  void add(const WorkStep &step, const WorkStep::Compute &compute) {
    for (auto [index, kernel] : compute.work) {
      if (index != deviceClass)
        continue;
      steps.push_back(concat(step.name, " ", step.location));
      for (const ProductWork &product : workload.kernels[kernel].products)
        flops += product.flops();
    }
  }

  bool add(const WorkStep &step, const WorkStep::Start &start) {
    bool takesPart = false;
    for (uint32_t index : start.exchanges) {
      const Exchange &exchange = workload.exchanges[index];
      if (std::ranges::binary_search(exchange.participants(), device)) {
        takesPart = true;
        receivedBytes += exchange.receivedBytes(device);
      }
    }
    if (takesPart)
      steps.push_back(concat(step.name, " ", step.location));
    return takesPart;
  }

  int64_t bytesOf(const std::vector<std::pair<uint32_t, int64_t>> &byClass) const {
    auto found = std::ranges::find(byClass, deviceClass, &std::pair<uint32_t, int64_t>::first);
    return found == byClass.end() ? 0 : found->second;
  }

  const Workload &workload;
  uint32_t deviceClass;
  DeviceId device;
  std::vector<std::string> steps;
  double flops = 0;
  int64_t receivedBytes = 0;
  int64_t live = 0;
  int64_t mostLive = 0;
};

std::vector<std::string> listSteps(const Executable &executable, DeviceId device) {
  std::vector<std::string> steps;
  for (const FlatStep &step : get(flatten(executable, executable.mainProgram, device)).steps) {
    const auto *wait = std::get_if<FlatWait>(&step.action);
    steps.push_back(concat(step.step->name, " ", wait ? concat(wait->start) : step.step->location));
  }
  return steps;
}

void expectAsCompiled(const Model &model, Target target) {
  SCOPED_TRACE(target == Target::CPU ? "cpu" : "cuda");
  Workload workload = get(makeWorkload(model, std::nullopt, target));
  Expected<Executable> compiled = compileSource(model.source, model.name, {.target = target});
  if (!compiled.ok() &&
      compiled.error().message().find("there is no nvvm/libdevice") != std::string::npos)
    GTEST_SKIP() << "libdevice, from the CUDA Toolkit, is not installed";
  Executable executable = get(std::move(compiled));
  ASSERT_FALSE(executable.programs.empty() || workload.functions.empty());
  ASSERT_EQ(workload.classes, executable.classes);
  ASSERT_EQ(workload.arguments.size(), executable.arguments.size());
  ASSERT_EQ(workload.results.size(), executable.results.size());
  for (const DeviceReport &report : makeReport(executable).devices) {
    SCOPED_TRACE(concat("device ", report.device));
    Walk walk(workload, report.deviceClass, report.device);
    EXPECT_EQ(walk.steps, listSteps(executable, report.device));
    EXPECT_EQ(walk.receivedBytes, report.receivedBytes);
    MemoryReport memory = workload.memory[report.deviceClass];
    memory.workspace = report.memory.workspace;
    EXPECT_EQ(memory.parts(), report.memory.parts());
    EXPECT_EQ(walk.live, 0);
    EXPECT_LE(walk.mostLive, memory.scratch);
    // The report's figure covers binding too.
    if (!executable.bindProgram)
      EXPECT_GE(walk.mostLive, report.liveBytes - memory.workspace);
  }
}

class Example : public testing::TestWithParam<const char *> {};

TEST_P(Example, HasTheStepsAndTheMemoryOfItsExecutable) {
  for (Target target : {Target::CPU, Target::CUDA})
    expectAsCompiled(loadExample(GetParam()), target);
}

INSTANTIATE_TEST_SUITE_P(Workload, Example,
                         testing::Values("cross_entropy", "decode_step", "gpt2_block", "matmul",
                                         "training_step"),
                         [](const auto &info) { return std::string(info.param); });

// The passes see only a few of these micro-batches. 128 rows do not divide by 11 or by 13.
TEST(Workload, RepeatsSampledMicrobatchesInTheTrueOrder) {
  for (const char *pipeline : {R"(microbatches = 16, schedule = "1f1b")",
                               R"(microbatches = 11, schedule = "gpipe", recompute = [0])",
                               R"(microbatches = 13, schedule = "zb-h1")"}) {
    SCOPED_TRACE(pipeline);
    expectAsCompiled(
        replace(loadExample("training_step"), R"(microbatches = 4, schedule = "1f1b")", pipeline),
        Target::CPU);
  }
}

TEST(Workload, KeepsTheOrderOfAScheduleGivenAsText) {
  expectAsCompiled(replace(loadExample("training_step"), R"("1f1b")",
                           R"("0F3 0F2 0F1 0F0 0B3 0B0 0B2 0B1; 1F3 1B3 1F2 1F1 1F0 1B0 1B2 1B1")"),
                   Target::CPU);
}

TEST(Workload, RepeatsTheMicrobatchesOfAGpt) {
  GptSizes sizes{
      .layers = 4, .hidden = 16, .heads = 2, .sequence = 8, .vocabulary = 21, .batch = 18};
  Model model = get(buildGpt(sizes));
  Plan plan = get(planGpt(sizes, {.tensor = 2, .data = 2, .pipeline = 4, .recomputeLayers = true}));
  plan.stages[2] = plan.stages[0];
  plan.stages[3] = plan.stages[1];
  plan.schedule = "interleaved";
  expectAsCompiled(get(applyPlan(model, plan)), Target::CUDA);
  expectAsCompiled(get(applyPlan(model, get(planGpt(sizes, {.data = 2})))), Target::CPU);
}

constexpr const char *kUneven = R"(
mf.mesh @m = <["x"=4], devices=[3, 1, 0, 2]>
!a = tensor<3x5xf32, #mf.sharding<@m, [{"x"}, {}]>>
!b = tensor<5x7xf32, #mf.sharding<@m, [{}, {}]>>
!c = tensor<3x7xf32, #mf.sharding<@m, [{"x"}, {}]>>
!d = tensor<3x7xf32, #mf.sharding<@m, [{}, {"x"}]>>
func.func @main(%a: !a {mf.batch = 0}, %b: !b) -> !d {
  %c = mf.einsum "mk,kn->mn" %a, %b : (!a, !b) -> !c
  %e = mf.custom_call "host"(%c) factors "a*->a*" : (!c) -> !c
  %d = mf.reshard %e : !c to !d
  return %d : !d
})";

TEST(Workload, FollowsUnevenAndEmptyShards) {
  Model model{kUneven, "uneven"};
  expectAsCompiled(model, Target::CPU);
  Workload workload = get(makeWorkload(model, std::nullopt, Target::CPU));
  EXPECT_EQ(workload.examples, 3);
  for (uint32_t index = 0; index < workload.classes.size(); ++index)
    for (DeviceId device : workload.classes[index])
      EXPECT_EQ(Walk(workload, index, device).flops, device == 2 ? 0 : 2 * 5 * 7);
  EXPECT_THAT(workload.kernels, testing::Contains(KernelWork{.readBytes = 28, .writtenBytes = 28}));
}

/// The kernels of `@main(signature) { body }` on one GPU.
std::vector<KernelWork> measure(std::string_view signature, std::string_view body,
                                const Software &software = {}) {
  Model model{concat("func.func @main", signature, " {\n", body, "\n}"), "paper"};
  return get(makeWorkload(model, std::nullopt, Target::CUDA, software)).kernels;
}

TEST(KernelWork, SortsTheLettersOfAProduct) {
  EXPECT_THAT(measure("(%a: tensor<2x3x5xf16>, %b: tensor<2x5x7xf16>) -> tensor<2x3x7xf16>", R"(
      %c = mf.einsum "bmk,bkn->bmn" %a, %b
          : (tensor<2x3x5xf16>, tensor<2x5x7xf16>) -> tensor<2x3x7xf16>
      return %c : tensor<2x3x7xf16>)"),
              ElementsAre(KernelWork{.products = {{ElementType::F16, 2, 3, 7, 5}},
                                     .readBytes = (30 + 70) * 2,
                                     .writtenBytes = 42 * 2}));
}

TEST(KernelWork, CountsOnlyWhatASliceNeeds) {
  EXPECT_THAT(measure("(%x: tensor<100x8xf32>) -> tensor<10xf32>", R"(
      %s = mf.slice %x starts [5, 0] : tensor<100x8xf32> to tensor<10x8xf32>
      %e = mf.exp %s : tensor<10x8xf32>
      %p = mf.mul %e, %s : tensor<10x8xf32>
      %r = mf.reduce sum %p dims [1] : tensor<10x8xf32> to tensor<10xf32>
      return %r : tensor<10xf32>)"),
              ElementsAre(KernelWork{
                  .cheapOps = 160, .costlyOps = 80, .readBytes = 320, .writtenBytes = 40}));
}

TEST(KernelWork, TouchesOnlyTheRowsOfALookupOrAnUpdate) {
  EXPECT_THAT(measure("(%t: tensor<1000x8xf32>, %i: tensor<4xi32>) -> tensor<4x8xf32>", R"(
      %r = mf.gather %t, %i dim 0 : (tensor<1000x8xf32>, tensor<4xi32>) -> tensor<4x8xf32>
      return %r : tensor<4x8xf32>)"),
              ElementsAre(KernelWork{.cheapOps = 32, .readBytes = 128 + 16, .writtenBytes = 128}));
  for (auto [mode, oldBytes] : {std::pair("overwrite", 0), std::pair("add", 128)})
    EXPECT_THAT(measure("(%t: tensor<1000x8xf32> {mf.alias = 0}, %i: tensor<4xi32>, "
                        "%u: tensor<4x8xf32>) -> tensor<1000x8xf32>",
                        concat("%r = mf.scatter ", mode, R"( %t, %i, %u dim 0
            : (tensor<1000x8xf32>, tensor<4xi32>, tensor<4x8xf32>) -> tensor<1000x8xf32>
        return %r : tensor<1000x8xf32>)")),
                ElementsAre(KernelWork{
                    .cheapOps = 32, .readBytes = oldBytes + 128 + 16, .writtenBytes = 128}));
}

TEST(KernelWork, CountsTheVisibleScoresOfAttention) {
  auto countFlops = [](std::string_view causal, const Software &software = {}) {
    double flops = 0;
    for (const KernelWork &kernel :
         measure("(%q: tensor<2x4x3x8xf32>, %k: tensor<2x6x3x8xf32>) -> tensor<2x4x3x8xf32>",
                 concat("%y = mf.attention %q, %k, %k ", causal, R"(
              : (tensor<2x4x3x8xf32>, tensor<2x6x3x8xf32>, tensor<2x6x3x8xf32>) -> tensor<2x4x3x8xf32>
          return %y : tensor<2x4x3x8xf32>)"),
                 software))
      for (const ProductWork &product : kernel.products)
        flops += product.flops();
    return flops;
  };
  // Two products of depth 8, for each of 2 x 3 heads.
  constexpr double kPerScore = 2 * 2 * 8 * 6;
  EXPECT_DOUBLE_EQ(countFlops(""), kPerScore * 24);
  EXPECT_DOUBLE_EQ(countFlops("causal 0"), kPerScore * (1 + 2 + 3 + 4));
  EXPECT_DOUBLE_EQ(countFlops("causal 3"), kPerScore * (4 + 5 + 6 + 6));
  EXPECT_DOUBLE_EQ(countFlops("causal -2"), kPerScore * (1 + 2));
  EXPECT_DOUBLE_EQ(countFlops("causal 0", {.fusesAttention = false}), kPerScore * 24);
}

// Each product of the forward pass has two in the backward pass. Attention has five for its two.
TEST(KernelWork, AddsUpToTheFlopsOfATrainingStep) {
  GptSizes sizes{
      .layers = 2, .hidden = 16, .heads = 2, .sequence = 8, .vocabulary = 20, .batch = 3};
  Workload workload = get(makeWorkload(get(buildGpt(sizes)), std::nullopt, Target::CPU));
  ASSERT_FALSE(workload.functions.empty());
  constexpr double kWeights = 2 * 12 * 16 * 16 + 16 * 20;
  constexpr double kScores = 2 * 3 * (8 * 9 / 2.0);
  EXPECT_DOUBLE_EQ(Walk(workload, 0, 0).flops, 6 * kWeights * 3 * 8 + 7 * 2 * 16 * kScores);
}

TEST(Workload, RefusesMoreTasksThanItCanHold) {
  GptSizes sizes{.layers = 32, .hidden = 16, .heads = 2, .sequence = 8, .batch = 1 << 16};
  Expected<Workload> workload =
      makeWorkload(get(buildGpt(sizes)), get(planGpt(sizes, {.pipeline = 32})), Target::CUDA);
  ASSERT_FALSE(workload.ok());
  EXPECT_THAT(workload.error().message(), HasSubstr("too long to simulate"));
}

TEST(Workload, ReportsWhatThePassesRefuse) {
  Expected<Workload> workload =
      makeWorkload(replace(loadExample("training_step"), "microbatches = 4", "microbatches = 129"),
                   std::nullopt, Target::CPU);
  ASSERT_FALSE(workload.ok());
  EXPECT_THAT(workload.error().message(), HasSubstr("too few for 129 micro-batches"));
}

} // namespace
} // namespace meshfuse::planner
