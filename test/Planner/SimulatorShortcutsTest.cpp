// The shortcuts against the full replay, and the sums against the runtime's profile of the trace.
//
// The shortcuts add the same numbers in another order, so times differ by rounding alone.

#include "PaperWorkloads.h"
#include "meshfuse/Planner/Gpt.h"
#include "meshfuse/Planner/Predict.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace meshfuse::planner {
namespace {

using namespace paper;

/// Of the step.
constexpr double kTolerance = 1e-9;

void expectShares(const TimeShares &actual, const TimeShares &expected, double tolerance) {
  EXPECT_NEAR(actual.forward, expected.forward, tolerance);
  EXPECT_NEAR(actual.backward, expected.backward, tolerance);
  EXPECT_NEAR(actual.communication, expected.communication, tolerance);
  EXPECT_NEAR(actual.other, expected.other, tolerance);
  EXPECT_NEAR(actual.idle, expected.idle, tolerance);
}

template <typename Sums>
void expectSums(const Simulation &actual, const Sums &expected) {
  double tolerance = kTolerance * expected.stepSeconds;
  EXPECT_NEAR(actual.stepSeconds, expected.stepSeconds, tolerance);
  EXPECT_NEAR(actual.bubbleFraction, expected.bubbleFraction, kTolerance);
  ASSERT_EQ(actual.stages.size(), expected.stages.size());
  for (size_t stage = 0; stage < actual.stages.size(); ++stage) {
    EXPECT_EQ(actual.stages[stage].devices, expected.stages[stage].devices);
    expectShares(actual.stages[stage].seconds, expected.stages[stage].seconds, tolerance);
  }
}

void expectTimeline(const DeviceGroup &actual, const DeviceGroup &expected, double tolerance) {
  auto peakOf = [](const DeviceGroup &group) {
    return std::ranges::max(group.memoryOverTime, {}, &MemorySample::bytes).bytes;
  };
  EXPECT_EQ(peakOf(actual), peakOf(expected));
  ASSERT_EQ(actual.tasks.size(), expected.tasks.size());
  for (size_t task = 0; task < actual.tasks.size(); ++task) {
    EXPECT_EQ(actual.tasks[task].task, expected.tasks[task].task);
    EXPECT_NEAR(actual.tasks[task].start, expected.tasks[task].start, tolerance);
    EXPECT_NEAR(actual.tasks[task].end, expected.tasks[task].end, tolerance);
  }
}

/// Returns how many groups the shortcuts replayed. The workload's devices begin at 0.
size_t expectAgreement(const Workload &workload, const Cluster &cluster, const Software &software) {
  Expected<Simulation> full = simulate(workload, cluster, software, {.shortcuts = false});
  if (!full.ok()) {
    ADD_FAILURE() << full.error().message();
    return 0;
  }
  size_t groups = 0;
  double tolerance = kTolerance * full->stepSeconds;
  for (bool timeline : {false, true}) {
    Simulation quick = *simulate(workload, cluster, software, {.timeline = timeline});
    expectSums(quick, *full);
    groups = quick.groups.size();
    for (const DeviceGroup &group : quick.groups)
      for (DeviceId device : group.devices) {
        const DeviceGroup &alone = full->groups.at(device);
        expectShares(group.seconds, alone.seconds, tolerance);
        EXPECT_NEAR(group.flops, alone.flops, kTolerance * alone.flops);
        // The mean of an all-reduce need not be whole.
        EXPECT_LE(std::abs(group.receivedBytes - alone.receivedBytes), 1);
        if (timeline)
          expectTimeline(group, alone, tolerance);
      }
  }
  return groups;
}

/// Workers of equal meshes, with functions that call earlier ones and exchange anything.
class RandomScene {
public:
  explicit RandomScene(uint32_t seed) : random(seed) {
    std::vector<MeshAxis> axes = {{"a", 1 + below(3)}, {"b", 1 + below(4)}};
    auto size = static_cast<DeviceId>(axes[0].size * axes[1].size);
    std::vector<std::vector<DeviceId>> classes;
    for (int worker = 0, workers = 1 + below(4); worker < workers; ++worker) {
      std::vector<DeviceId> &devices = classes.emplace_back(size);
      std::iota(devices.begin(), devices.end(), worker * size);
      meshes.push_back(*Mesh::create(axes, devices));
    }
    chooseCluster(size * std::ssize(meshes));
    software = {.hostSecondsPerOp = below(2) * (0.3 + 0.7 * below(3)) * kMs,
                .overlapsCommunication = below(4) > 0};
    builder.emplace(classes);
    builder->workload.memory[0].inputs = below(2) * int64_t{1234};
    for (int function = 0; function < 6; ++function)
      addFunction(function);
  }

  const Workload &workload() const { return builder->workload; }

  Cluster cluster;
  Software software;

private:
  int below(size_t limit) { return static_cast<int>(random() % limit); }

  void chooseCluster(int64_t devices) {
    int64_t width = 1 + below(6);
    int64_t rows = (devices + width - 1) / width;
    cluster = below(3) ? makeNodes(rows, width, 0.013 * kMs, 0.11 * kMs)
                       : makeTiles(rows, width, 0.017 * kMs);
    cluster.input = {kRate, 0.1 * kMs};
    cluster.copiesOnDevice = below(3) == 0;
    cluster.lendingEfficiency = cluster.copiesOnDevice ? 0.6 * below(2) : 0;
    if (below(4) > 0)
      return;
    cluster.models.push_back(cluster.models[0]);
    cluster.models[1].name = "slower";
    cluster.models[1].launchSeconds *= 1.37;
    cluster.modelOf[below(devices)] = 1;
  }

  TensorLayout makeLayout(const Mesh &mesh, const Shape &shape, bool mayBePartial) {
    TensorLayout layout{ElementType::I8, shape, Sharding::replicated(mesh, 2)};
    for (int axis : {0, 1})
      if (int use = below(mayBePartial ? 4 : 3); use < 2)
        layout.sharding.dims[use].axes.push_back(axis);
      else if (use == 3)
        layout.sharding.partialAxes.push_back(axis);
    return layout;
  }

  Exchange makeExchange(int worker, bool staysHome) {
    Shape shape = {int64_t{12} * (1 + below(3)), below(8) ? 120 : 121};
    if (below(2))
      return makeAllReduce(meshes[worker], shape[0] * shape[1], below(2));
    const Mesh &other = meshes[staysHome ? worker : below(meshes.size())];
    return {makeLayout(meshes[worker], shape, true), makeLayout(other, shape, false)};
  }

  /// The first four are one worker's: two plain ones, and two tasks.
  void addFunction(int number) {
    int home = below(meshes.size());
    builder->function(number == 2 || number == 3
                          ? concat("stage", home, number == 2 ? ".forward" : ".backward")
                          : concat("f", number));
    std::vector<uint32_t> inFlight;
    auto waitForOne = [&] {
      std::swap(inFlight[below(inFlight.size())], inFlight.back());
      builder->wait(inFlight.back());
      inFlight.pop_back();
    };
    for (int step = 0, steps = 6 + below(14); step < steps; ++step) {
      int worker = number < 4 ? home : below(meshes.size());
      int choice = below(10);
      if (choice < 2) {
        std::vector<Exchange> bucket = {makeExchange(worker, number < 4)};
        if (below(4) == 0)
          bucket.push_back(makeExchange(worker, number < 4));
        inFlight.push_back(builder->start(bucket));
      } else if (choice < 7 && !inFlight.empty()) {
        waitForOne();
      } else if (choice % 2 == 1 && number > 0) {
        builder->call(below(number));
      } else {
        WorkStep &kernel = builder->kernel({static_cast<uint32_t>(worker)}, below(2));
        kernel.allocates = kernel.frees = {{worker, below(1000)}};
      }
    }
    while (!inFlight.empty())
      waitForOne();
  }

  std::mt19937 random;
  std::vector<Mesh> meshes;
  std::optional<Builder> builder;
};

TEST(SimulatorShortcuts, AgreeWithTheFullReplayOnRandomWorkloads) {
  int fewerGroups = 0;
  for (uint32_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    RandomScene scene(seed);
    size_t devices = scene.workload().classes.size() * scene.workload().classes[0].size();
    fewerGroups += expectAgreement(scene.workload(), scene.cluster, scene.software) < devices;
  }
  EXPECT_GT(fewerGroups, 100);
}

TEST(SimulatorShortcuts, AgreeWithTheFullReplayWhereTheSoftwareBlocks) {
  for (uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    RandomScene scene(seed);
    scene.software.hostWaitsForSends = seed % 4 != 0;
    scene.software.overlapsCollectives = seed % 2 != 0;
    expectAgreement(scene.workload(), scene.cluster, scene.software);
  }
}

TEST(SimulatorShortcuts, TheRuntimeSumsTheTraceToTheSameProfile) {
  for (uint32_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    RandomScene scene(seed);
    // A profile begins with the first event, and so misses the host's first op.
    scene.software.hostSecondsPerOp = 0;
    Expected<Simulation> result = simulate(scene.workload(), scene.cluster, scene.software,
                                           {.shortcuts = false, .trace = true});
    ASSERT_TRUE(result.ok()) << result.error().message();
    expectSums(*result, makeProfile(result->trace));
  }
}

TEST(SimulatorShortcuts, AgreeWithTheFullReplayOnCompiledPipelines) {
  struct Case {
    GptSplit split;
    const char *schedule;
    int64_t vocabulary;
    /// With nodes of four devices; 0 where collectives straddle nodes.
    size_t groups;
  };

  Cluster gpus = *Cluster::load("dgx-a100");
  std::get<Hierarchy>(gpus.network).levels.front().size = 4;
  Cluster uneven = gpus;
  uneven.models.push_back(gpus.models[0]);
  uneven.models[1].name = "slower";
  uneven.models[1].memoryRate /= 2;
  uneven.modelOf[1] = 1;
  Cluster tiles = gpus;
  tiles.network = TileMesh{5, 5, {1e10, 1e-7}};
  Cluster cores = gpus;
  cores.copiesOnDevice = true;
  cores.lendingEfficiency = 0.7;

  for (auto [split, schedule, vocabulary, groups] :
       {Case{{4, 2, 3, 2}, "1f1b", 1200, 3}, Case{{4, 1, 3, 4}, "1f1b", 1201, 6},
        Case{{2, 1, 3, 4}, "zb-h1", 1200, 3}, Case{{3, 2, 2, 3}, "gpipe", 1200, 0}}) {
    GptSizes sizes{.layers = 6,
                   .hidden = 384,
                   .heads = 12,
                   .sequence = 256,
                   .vocabulary = vocabulary,
                   .batch = 48};
    Plan plan = *planGpt(sizes, split);
    plan.schedule = schedule;
    SCOPED_TRACE(plan.describe());
    Expected<Workload> workload = makeWorkload(*buildGpt(sizes), plan, Target::CUDA);
    ASSERT_TRUE(workload.ok()) << workload.error().message();
    size_t replayed = expectAgreement(*workload, gpus, {});
    EXPECT_TRUE(groups == 0 ? replayed > 2 : replayed == groups) << replayed;
    expectAgreement(*workload, gpus, {.hostSecondsPerOp = 2e-5, .overlapsCommunication = false});
    expectAgreement(*workload, gpus, *Software::load("megatron-deepspeed"));
    for (const Cluster *cluster : {&uneven, &tiles, &cores})
      expectAgreement(*workload, *cluster, {});
  }
}

} // namespace
} // namespace meshfuse::planner
