// Hosts, streams, cores, pipelines and memory, with times that are worked out on paper.

#include "PaperWorkloads.h"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>

namespace meshfuse::planner {
namespace {

using namespace paper;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kTolerance = 1e-9;

Simulation run(const Workload &workload, const Cluster &cluster, const Software &software = {},
               const SimulationOptions &options = {}) {
  Expected<Simulation> result = simulate(workload, cluster, software, options);
  EXPECT_TRUE(result.ok()) << result.error().message();
  return result.ok() ? std::move(*result) : Simulation();
}

void expectStep(const Workload &workload, const Cluster &cluster, const Software &software,
                double ms) {
  for (SimulationOptions options : {SimulationOptions{.shortcuts = false}, {.timeline = false}})
    EXPECT_NEAR(run(workload, cluster, software, options).stepSeconds, ms * kMs, kTolerance);
}

std::string refusal(const Workload &workload, const SimulationOptions &options = {}) {
  Expected<Simulation> result = simulate(workload, makeNodes(1, 2), {}, options);
  return result.ok() ? "" : result.error().message();
}

Cluster makeCores(int64_t count, double lendingEfficiency = 0) {
  Cluster cluster = makeNodes(1, count);
  cluster.copiesOnDevice = true;
  cluster.lendingEfficiency = lendingEfficiency;
  return cluster;
}

TEST(Simulator, TheSlowerOfHostAndDeviceSetsThePace) {
  Builder builder({{0}});
  builder.function("main");
  builder.kernels(0, 10);
  expectStep(builder.workload, makeNodes(1, 1), {.hostSecondsPerOp = 3 * kMs}, 10 * 3 + 1);
  expectStep(builder.workload, makeNodes(1, 1), {.hostSecondsPerOp = 0.5 * kMs}, 0.5 + 10);
}

// The all-reduce lasts from 2 to 22 ms, and by then the host has issued all ten kernels.
TEST(Simulator, TheHostRunsAheadDuringAWait) {
  Builder builder({{0, 1}});
  builder.function("main");
  builder.exchange(makeAllReduce(makeLine({0, 1}), 20000));
  builder.kernels(0, 10);
  expectStep(builder.workload, makeNodes(1, 2), {.hostSecondsPerOp = 2 * kMs}, 22 + 10);
}

TEST(Simulator, KernelsHideACommunicationOnlyWhereBothCanRun) {
  Builder builder({{0, 1}});
  builder.function("main");
  uint32_t start = builder.start({makeAllReduce(makeLine({0, 1}), 5000)});
  builder.kernels(0, 3);
  builder.wait(start);
  expectStep(builder.workload, makeNodes(1, 2), {}, 5);
  expectStep(builder.workload, makeNodes(1, 2), {.overlapsCommunication = false}, 8);
  expectStep(builder.workload, makeCores(2), {}, 8);
  TimeShares shares = run(builder.workload, makeNodes(1, 2)).groups.at(0).seconds;
  EXPECT_NEAR(shares.communication, 2 * kMs, kTolerance);
  EXPECT_NEAR(shares.other, 3 * kMs, kTolerance);
}

// Device 0 sends to 1, which is busy for 4 ms, and then to 2, which then computes for 3 ms.
TEST(Simulator, AQueueKeepsItsOrderButCoresDoNot) {
  Builder builder({{0}, {1}, {2}});
  builder.function("main");
  builder.kernels(1, 4);
  uint32_t first = builder.start({makeSend(0, 1, 1000)});
  builder.exchange(makeSend(0, 2, 1000));
  builder.wait(first);
  builder.kernels(2, 3);
  expectStep(builder.workload, makeNodes(1, 3), {}, 4 + 1 + 1 + 3);
  expectStep(builder.workload, makeCores(3), {}, 4 + 1);
  TimeShares last = run(builder.workload, makeNodes(1, 3)).groups.at(2).seconds;
  EXPECT_NEAR(last.communication, kMs, kTolerance);
  EXPECT_NEAR(last.idle, 5 * kMs, kTolerance);
}

// Device 1 computes for 2 ms and then waits. The last 6 ms of device 0 go 1.5 times as fast.
TEST(Simulator, AWaitingDeviceLendsItsCoreToLargeKernels) {
  auto make = [](bool areLarge) {
    Builder builder({{0}, {1}});
    builder.function("main");
    builder.kernels(0, 8, areLarge);
    builder.kernels(1, 2, areLarge);
    builder.exchange(makeSend(0, 1, 1000));
    return builder.workload;
  };
  expectStep(make(true), makeCores(2, 0.5), {}, 2 + 4 + 1);
  expectStep(make(true), makeCores(2, 0), {}, 8 + 1);
  expectStep(make(false), makeCores(2, 0.5), {}, 8 + 1);
  EXPECT_NEAR(run(make(true), makeCores(2, 0.5), {}, {.trace = true}).stepSeconds, 9 * kMs,
              kTolerance);
}

TEST(Simulator, InputsLoadBeforeTheFirstKernel) {
  Builder builder({{0}, {1}});
  builder.function("main");
  builder.kernel({0, 1});
  builder.workload.memory[0].inputs = 3000;
  Cluster cluster = makeNodes(1, 2);
  expectStep(builder.workload, cluster, {}, 1);
  cluster.input = {kRate, 0.5 * kMs};
  cluster.runSeconds = 0.25 * kMs;
  expectStep(builder.workload, cluster, {}, 3.5 + 1 + 0.25);
  Simulation result = run(builder.workload, cluster);
  EXPECT_NEAR(result.groups.at(0).seconds.communication, 3.5 * kMs, kTolerance);
  EXPECT_EQ(result.groups.at(1).seconds.communication, 0);
}

TEST(Simulator, FollowsMemoryOverTime) {
  Builder builder({{0}});
  uint32_t callee = builder.function("callee");
  WorkStep &inner = builder.kernel({0});
  inner.allocates = inner.frees = {{0, 30}};
  builder.function("main");
  builder.kernel({0}).allocates = {{0, 20}};
  builder.call(callee);
  builder.kernel({0}).frees = {{0, 20}};
  builder.workload.memory[0] = {.weights = 100, .scratch = 50};
  Cluster cluster = makeNodes(1, 1);
  Simulation result = run(builder.workload, cluster);

  std::vector<std::pair<long, int64_t>> samples;
  for (MemorySample sample : result.groups.at(0).memoryOverTime)
    samples.emplace_back(std::lround(sample.seconds / kMs), sample.bytes);
  EXPECT_EQ(samples, (decltype(samples){{0, 100}, {0, 120}, {1, 150}, {2, 120}, {3, 100}}));
  EXPECT_EQ(result.peakBytes, 150);
  for (int64_t capacity : {149, 150}) {
    cluster.models[0].memoryBytes = capacity;
    EXPECT_EQ(run(builder.workload, cluster).fits, capacity == 150);
  }
}

TEST(Simulator, ThinsOutMemoryButKeepsItsPeak) {
  Builder builder({{0}});
  builder.function("main");
  for (int index = 0; index < 20000; ++index) {
    WorkStep &step = builder.kernel({0});
    step.allocates = step.frees = {{0, index == 12345 ? 1000 : 1 + index % 7}};
  }
  for (bool shortcuts : {false, true}) {
    std::vector<MemorySample> samples =
        run(builder.workload, makeNodes(1, 1), {}, {shortcuts}).groups.at(0).memoryOverTime;
    EXPECT_THAT(samples.size(), testing::AllOf(testing::Gt(1000), testing::Lt(4200)));
    EXPECT_TRUE(std::ranges::is_sorted(samples, {}, &MemorySample::seconds));
    MemorySample peak = std::ranges::max(samples, {}, &MemorySample::bytes);
    EXPECT_EQ(peak.bytes, 1000);
    EXPECT_NEAR(peak.seconds, 12345 * kMs, kTolerance);
    EXPECT_EQ(samples.back().bytes, 0);
  }
}

constexpr int kStages = 4;
constexpr int kMicrobatches = 8;

/// Forward tasks take 1 ms and backward ones 2 ms, and messages no time. Steps stand in the order
/// in which the tasks begin when F and B are equal.
Workload makeOneForwardOneBackward() {
  Builder builder({{0}, {1}, {2}, {3}});
  for (uint32_t stage = 0; stage < kStages; ++stage)
    for (int length : {1, 2}) {
      builder.function(concat("stage", stage, length == 1 ? ".forward" : ".backward"));
      builder.kernels(stage, length);
    }
  std::multimap<int, std::pair<int, bool>> order;
  for (int stage = 0; stage < kStages; ++stage)
    for (int batch = 0; batch < kMicrobatches; ++batch) {
      order.insert({stage + (batch < kStages - stage ? batch : 2 * batch), {stage, false}});
      order.insert({2 * kStages - 1 - stage + 2 * batch, {stage, true}});
    }
  builder.function("main");
  std::map<std::pair<int, bool>, std::deque<uint32_t>> inFlight;
  for (auto [time, task] : order) {
    auto [stage, isBackward] = task;
    if (std::deque<uint32_t> &starts = inFlight[task]; !starts.empty()) {
      builder.wait(starts.front());
      starts.pop_front();
    }
    builder.call(2 * stage + (isBackward ? 1 : 0));
    if (int to = stage + (isBackward ? -1 : 1); to >= 0 && to < kStages)
      inFlight[{to, isBackward}].push_back(builder.start({makeSend(stage, to, 1)}));
  }
  return builder.workload;
}

TEST(Simulator, GivesOneForwardOneBackwardItsBubble) {
  Cluster cluster = makeCores(kStages);
  std::get<Hierarchy>(cluster.network).levels[0].link.rate = 1e18;
  Simulation result = run(makeOneForwardOneBackward(), cluster);
  EXPECT_NEAR(result.stepSeconds, (kMicrobatches + kStages - 1) * 3 * kMs, kTolerance);
  EXPECT_NEAR(result.bubbleFraction, (kStages - 1.0) / (kMicrobatches + kStages - 1), kTolerance);
  ASSERT_EQ(result.stages.size(), size_t{kStages});
  for (const StageProfile &stage : result.stages) {
    EXPECT_THAT(stage.devices, ElementsAre(stage.stage));
    EXPECT_NEAR(stage.seconds.forward, kMicrobatches * kMs, kTolerance);
    EXPECT_NEAR(stage.seconds.backward, kMicrobatches * 2 * kMs, kTolerance);
    EXPECT_NEAR(stage.seconds.idle, (kStages - 1) * 3 * kMs, kTolerance);
  }
  const SimulatedTask &last = result.groups.at(0).tasks.at(2 * kMicrobatches - 1);
  EXPECT_EQ(last.task, (TraceTask{0, TraceTask::Pass::Backward, kMicrobatches - 1}));
  EXPECT_NEAR(last.start, result.stepSeconds - 2 * kMs, kTolerance);
  EXPECT_NEAR(last.end, result.stepSeconds, kTolerance);
}

TEST(Simulator, NumbersTasksAsTheRuntimeDoes) {
  Builder builder({{0}, {1}});
  for (const char *name : {"", ".inputs", ".weights"}) {
    builder.function(concat("stage0.backward", name));
    builder.kernel({0, 1});
  }
  uint32_t smaller = builder.function("stage0.backward.1");
  builder.kernel({0});
  builder.function("main");
  for (uint32_t callee : {0U, smaller, 1U, 2U})
    builder.call(callee);
  std::vector<std::vector<int64_t>> calls;
  for (const DeviceGroup &group : run(builder.workload, makeNodes(1, 2)).groups) {
    calls.emplace_back();
    for (const SimulatedTask &task : group.tasks)
      calls.back().push_back(task.task.call);
  }
  EXPECT_THAT(calls, ElementsAre(ElementsAre(0, 1, 2, 2), ElementsAre(0, 2, 2)));
}

// Devices 1 and 2 differ only in that 1 gets its data 4 ms later. Kernels hide two
// all-reduces from 1, which so stays behind. The third joins them, at 12 ms. Each of the 2^30
// rounds that follow takes 2 ms, and replaying them one by one would be refused.
TEST(Simulator, FoldsTheCollectivesOfDevicesThatFallIntoStep) {
  Builder builder({{0}, {1, 2}, {3}});
  Exchange sum = makeAllReduce(makeLine({1, 2}), 1000);
  uint32_t rounds = builder.function("round");
  builder.kernels(1, 1);
  builder.exchange(sum);
  for (int level = 0; level < 30; ++level, ++rounds) {
    builder.function(concat("level", level));
    builder.call(rounds);
    builder.call(rounds);
  }
  builder.function("main");
  builder.kernels(0, 4);
  builder.wait(builder.start({makeSend(0, 1, 1000), makeSend(3, 2, 1000)}));
  for (int turn = 0; turn < 2; ++turn) {
    uint32_t start = builder.start({sum});
    builder.kernels(1, 3);
    builder.wait(start);
  }
  builder.exchange(sum);
  builder.call(rounds);
  Simulation result = run(builder.workload, makeNodes(1, 4), {}, {.timeline = false});
  ASSERT_EQ(result.groups.size(), 4U);
  EXPECT_NEAR(result.stepSeconds, (12 + 0x1p31) * kMs, 1e-6);
  // Device 2 waits for the other from 4 to 5 ms, and from 9 to 11 ms.
  EXPECT_NEAR(result.groups[2].seconds.idle, 3 * kMs, 1e-6);
}

/// `@main` runs 2^depth kernels.
Workload makeNest(int depth) {
  Builder builder({{0}});
  uint32_t callee = builder.function("leaf");
  builder.kernel({0});
  for (int level = 0; level < depth; ++level, ++callee) {
    builder.function(concat("level", level));
    builder.call(callee);
    builder.call(callee);
  }
  return builder.workload;
}

TEST(Simulator, FoldsOrRefusesWhatIsTooLong) {
  EXPECT_NEAR(run(makeNest(40), makeNodes(1, 1)).stepSeconds / (0x1p40 * kMs), 1, kTolerance);
  EXPECT_THAT(refusal(makeNest(40), {.shortcuts = false}), HasSubstr("1073741824 steps to replay"));
  EXPECT_THAT(refusal(makeNest(21), {.trace = true}),
              HasSubstr("2097152 events, and the limit is 1048576"));
  EXPECT_THAT(refusal(makeNest(100)), HasSubstr("too large to simulate"));
}

TEST(Simulator, RefusesAMalformedWorkload) {
  auto refuse = [](auto add) {
    Builder builder({{0}});
    builder.function("main");
    add(builder);
    return refusal(builder.workload);
  };
  EXPECT_EQ(refuse([](Builder &) {}), "");
  EXPECT_EQ(refuse([](Builder &made) { made.workload.classes[0] = {0, 2, 5}; }),
            "the program uses device 5, but cluster \"paper\" has only devices 0 to 1");
  EXPECT_EQ(refuse([](Builder &made) { made.exchange(makeSend(0, 1, 1)); }),
            "exchange 0: device 1 is in no class");
  EXPECT_EQ(refuse([](Builder &made) { made.start({}); }), "@main: step 0: no step waits for it");
  EXPECT_THAT(refuse([](Builder &made) { made.wait(0); }), HasSubstr("not in flight"));
  EXPECT_THAT(refuse([](Builder &made) { made.call(0); }), HasSubstr("uses function 0"));
  EXPECT_THAT(refuse([](Builder &made) { made.kernel({1}); }), HasSubstr("uses class 1"));
  for (const KernelWork &work :
       {KernelWork{.cheapOps = NAN}, {.readBytes = -1}, {.products = {{.m = -1, .n = -1}}}})
    EXPECT_EQ(refuse([&](Builder &made) { made.workload.kernels[1] = work; }),
              "kernel 1: an amount of its work is negative or not finite");
  EXPECT_EQ(refusal({}), "the workload has no function");
  EXPECT_EQ(run(makeExchangeWorkload({}), makeNodes(1, 1)).stepSeconds, 0);
}

} // namespace
} // namespace meshfuse::planner
