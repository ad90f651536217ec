// Whole runs on GPUs: the order between streams, graphs, traces, failures, and several processes.

#include "CUDA/Code.h"
#include "Programs.h"
#include "SharedLibrary.h"
#include "meshfuse/Runtime/ProcessGroup.h"

#include <gmock/gmock.h>

#include <future>
#include <unistd.h>

namespace meshfuse::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kDevices = 4;
// NOLINTBEGIN(bugprone-throwing-static-initialization): only running out of memory throws.
const TensorLayout kRows = layoutOf({10, 6}, meshOf({kDevices}), {{0}, {}});
const TensorLayout kColumns = layoutOf({10, 6}, meshOf({kDevices}, {2, 3, 1, 0}), {{}, {0}});
const TensorLayout kBlocks = layoutOf({10, 6}, meshOf({2, 2}), {{0}, {1}});
const TensorLayout kHalves = layoutOf({10, 6}, meshOf({2, 2}), {{0}, {}});
// NOLINTEND(bugprone-throwing-static-initialization)

/// Adds `2 * rounds + 1` to its input, which goes to and fro through the same scratch memory. A
/// second communication stays in flight throughout, and gives the input itself in another layout.
Executable relay(int rounds) {
  ProgramBuilder builder(kDevices);
  BufferId input = builder.input(kRows);
  BufferId output = builder.output(kRows);
  BufferId rows = builder.scratch(kRows);
  BufferId columns = builder.scratch(kColumns);
  uint32_t aside = builder.start({{input, builder.output(kHalves)}});
  for (int round = 0; round < rounds; ++round) {
    builder.increment(round == 0 ? input : rows, rows);
    builder.wait(builder.start({{rows, columns}}));
    builder.increment(columns, columns);
    builder.wait(builder.start({{columns, rows}}));
  }
  builder.increment(rows, output);
  builder.wait(aside);
  return builder.executable;
}

HostTensor countingFrom(double first) {
  return tensorOf(ElementType::F32, kRows.shape, [&](int64_t index) { return first + index; });
}

Array counting(const Platform &platform, double first, const TensorLayout &layout = kRows) {
  return must(Array::distribute(platform, countingFrom(first), layout.sharding));
}

/// Checks every local shard.
void expectCounting(const Array &array, double first) {
  for (DeviceId device : array.devices())
    EXPECT_EQ(valuesOf(must(array.readShard(device))),
              valuesOf(must(countingFrom(first).slice(*array.layout().boxOn(device)).dense())))
        << "on device " << device;
}

void expectRelay(Executor &executor, const Array &input, double first, int rounds,
                 Trace *trace = nullptr) {
  std::vector<Array> results = must(executor.run({&input, 1}, trace));
  expectCounting(results[0], first + 2 * rounds + 1);
  expectCounting(results[1], first);
}

/// The parameter is `PlatformOptions::gpus`.
class Runs : public testing::TestWithParam<std::vector<int>> {
protected:
  Platform platform = cudaPlatform({.gpus = GetParam()});
};

TEST_P(Runs, OrderKernelsAndCommunications) {
  // Long enough that the host must wait for the GPUs on the way.
  auto executor = must(Executor::load(platform, relay(15)));
  expectRelay(*executor, counting(platform, 0), 0, 15);
}

TEST_P(Runs, FollowTheCallersBuffers) {
  auto executor = must(Executor::load(platform, relay(1)));
  std::vector<Array> inputs;
  for (int index = 0; index < 10; ++index)
    inputs.push_back(counting(platform, 100 * index));
  // Two sets of buffers are captured and replayed in turn, pushed out by others, and captured anew.
  for (int index : {0, 0, 0, 1, 0, 1, 1, 0, 2, 3, 4, 5, 6, 7, 8, 9, 0, 0, 0})
    expectRelay(*executor, inputs[index], 100 * index, 1);
  // These may all get the same addresses.
  for (int index = 0; index < 4; ++index)
    expectRelay(*executor, counting(platform, index), index, 1);
}

TEST_P(Runs, UpdateStateAtEveryReplay) {
  ProgramBuilder builder(kDevices);
  BufferId state = builder.input(kBlocks, Role::State);
  builder.increment(state, state);
  builder.wait(builder.start({{state, builder.output(kHalves)}}));
  auto executor = must(Executor::load(platform, builder.executable));
  Array array = counting(platform, 0, kBlocks);
  for (int run = 1; run <= 4; ++run)
    expectCounting(must(executor->run({&array, 1}))[1], run);
}

TEST_P(Runs, TraceEachStepOnEachDevice) {
  auto executor = must(Executor::load(platform, relay(1)));
  Trace trace;
  expectRelay(*executor, counting(platform, 0), 0, 1, &trace);
  for (DeviceId device = 0; device < kDevices; ++device) {
    std::map<TraceEvent::Kind, std::vector<std::string>> locations;
    for (const TraceEvent &event : trace)
      if (event.device == device && event.start >= 0 && event.duration >= 0)
        locations[event.kind].push_back(event.location);
    EXPECT_THAT(locations[TraceEvent::Kind::Compute],
                ElementsAre("test.mlir:1:1", "test.mlir:4:1", "test.mlir:7:1"));
    EXPECT_THAT(locations[TraceEvent::Kind::Communication],
                ElementsAre("test.mlir:0:1", "test.mlir:2:1", "test.mlir:5:1"));
  }
}

TEST_P(Runs, TakeTurnsWithOtherExecutors) {
  auto work = [&](int rounds) {
    auto executor = must(Executor::load(platform, relay(rounds)));
    for (int run = 0; run < 3; ++run)
      expectRelay(*executor, counting(platform, run), run, rounds);
  };
  std::jthread other(work, 1);
  work(2);
}

TEST_P(Runs, FollowTheHostsStreamsInItsOwnMemory) {
  using namespace runtime::cuda;
  Driver driver = must(Driver::load());
  auto executor = must(Executor::load(platform, relay(1)));
  std::vector<std::unique_ptr<Gpu>> gpus;
  std::vector<Owned<void *>> memory;
  std::map<DeviceId, void *> shards;
  for (DeviceId device = 0; device < kDevices; ++device) {
    // To the platform, the streams of these are a stranger's.
    Gpu &gpu = *gpus.emplace_back(must(Gpu::open(driver, gpuOf(platform.options(), device))));
    Gpu::Scope scope(gpu);
    shards[device] = memory.emplace_back(must(gpu.allocate(kRows.bytesOn(device)))).get();
  }
  Array input = must(Array::wrap(platform, kRows, shards));
  // Step by step, captured, replayed, and only read.
  for (int first : {100, 200, 300, 400}) {
    std::vector<HostTensor> parts;
    for (auto [device, shard] : shards) {
      parts.push_back(must(countingFrom(first).slice(*kRows.boxOn(device)).dense()));
      CUstream stream = gpus[device]->hostStream();
      Gpu::Scope scope(*gpus[device]);
      ASSERT_EQ(driver.memcpyHtoDAsync(toDevicePointer(shard), parts.back().data(),
                                       parts.back().bytes(), stream),
                CUDA_SUCCESS);
      ASSERT_TRUE(platform.waitForStream(device, stream).ok());
    }
    if (first == 400)
      expectCounting(input, first);
    else
      expectRelay(*executor, input, first, 1);
  }
}

/// Calls the custom kernel "hook" on each device, and then reshards its input.
Executable hooked() {
  ProgramBuilder builder(kDevices);
  BufferId input = builder.input(kRows);
  builder.custom("hook", input, builder.scratch(kRows));
  builder.wait(builder.start({{input, builder.output(kColumns)}}));
  return builder.executable;
}

TEST_P(Runs, SurviveAFailedCustomKernel) {
  std::atomic<int> calls = 0;
  bool fails = true;
  Array input = counting(platform, 0);
  CustomKernel hook = [&](const CustomCall &call) {
    ++calls;
    EXPECT_NE(call.stream, nullptr);
    EXPECT_EQ(call.inputs[0].data, input.data(call.device));
    // Allocating and freeing must not wait for the run that this is a part of.
    must(Array::allocate(platform, kRows));
    return fails && call.device == 2 ? Error("out of luck") : Status();
  };
  auto executor = must(Executor::load(platform, hooked(), {{"hook", hook}}));
  EXPECT_THAT(messageOf(executor->run({&input, 1})),
              AllOf(HasSubstr("step \"hook\" at test.mlir:0:1"), HasSubstr("out of luck")));
  fails = false;
  calls = 0;
  for (int run = 0; run < 3; ++run)
    expectCounting(must(executor->run({&input, 1}))[0], 0);
  EXPECT_EQ(calls, 3 * kDevices);
}

INSTANTIATE_TEST_SUITE_P(OwnGpus, Runs, testing::Values(std::vector<int>()));
INSTANTIATE_TEST_SUITE_P(OneGpu, Runs, testing::Values(std::vector{0}));
INSTANTIATE_TEST_SUITE_P(TwoToAGpu, Runs, testing::Values(std::vector{1, 1, 0, 0}));

TEST(Graphs, AreKeptForRecentBuffersThatReturn) {
  runtime::cuda::GraphCache cache;
  EXPECT_EQ(cache.find({1, 2}), nullptr);
  ASSERT_NE(cache.find({1, 2}), nullptr);
  cache.find({1, 2})->resize(3);
  for (uint64_t other = 0; other < 20; ++other) {
    EXPECT_EQ(cache.find({other}), nullptr);
    EXPECT_EQ(cache.find({1, 2})->size(), 3U);
  }
  EXPECT_EQ(cache.find({0}), nullptr);
}

TEST(Graphs, ReplayFromTheSecondRunUnlessTurnedOff) {
  int64_t (*launches)() = nullptr;
  auto driver = must(runtime::SharedLibrary::open("the driver", {"libcuda.so.1"}));
  if (!driver.resolve("emulatedGraphLaunches", launches).ok())
    GTEST_SKIP() << "only the emulated driver counts graph launches";
  auto launchesInFourRuns = [&](PlatformOptions options) {
    Platform platform = cudaPlatform(std::move(options));
    auto executor = must(Executor::load(platform, relay(1)));
    Array input = counting(platform, 0);
    int64_t before = launches();
    for (int run = 0; run < 4; ++run)
      expectRelay(*executor, input, 0, 1);
    return launches() - before;
  };
  EXPECT_EQ(launchesInFourRuns({}), 3 * kDevices);
  EXPECT_EQ(launchesInFourRuns({.gpus = {0}}), 3);
  EXPECT_EQ(launchesInFourRuns({.graphs = false}), 0);
}

TEST(Loading, ChecksTheMachine) {
  auto problem = [](const Executable &executable, PlatformOptions options = {}) {
    return messageOf(Executor::load(cudaPlatform(std::move(options)), executable));
  };
  Executable executable = relay(1);
  EXPECT_THAT(problem(ProgramBuilder(5000).executable),
              AllOf(HasSubstr("5000 GPUs are needed"), HasSubstr("--gpus 0")));
  EXPECT_THAT(problem(executable, {.gpus = {0, 5000}}), HasSubstr("--gpus names GPU 5000"));
  executable.arch = "sm_990";
  EXPECT_THAT(problem(executable), HasSubstr("compiled for sm_990"));
  executable = relay(1);
  executable.programs[0].scratchBytes[1] = int64_t{1} << 44;
  EXPECT_THAT(problem(executable), HasSubstr("not enough memory on GPU 1"));
  executable = relay(1);
  std::get<GeneratedKernel>(executable.kernels[0].body).launches[0].symbol = "absent";
  EXPECT_THAT(problem(executable), AllOf(HasSubstr("test.mlir:1:1"), HasSubstr("kernel absent")));
}

/// Runs `body` on a thread for each rank, with a platform of its own, as processes would.
void asProcesses(int ranks, std::chrono::duration<double> timeout,
                 const std::function<void(const Platform &, int rank)> &body) {
  std::string path = concat(testing::TempDir(), "meshfuse-rendezvous-", getpid());
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back([&, rank] {
      auto group = must(ProcessGroup::throughFiles(rank, ranks, path));
      body(cudaPlatform({.timeout = timeout, .processes = group}), rank);
    });
}

TEST(Processes, HoldAndComputeTheirOwnShards) {
  for (int ranks : {2, 4})
    asProcesses(ranks, 60s, [&](const Platform &platform, int rank) {
      auto executor = must(Executor::load(platform, relay(2)));
      Array input = counting(platform, 0);
      EXPECT_EQ(std::ssize(input.devices()), kDevices / ranks);
      EXPECT_EQ(input.devices().front(), rank);
      // Only one process changes its buffers.
      for (int run = 0; run < 3; ++run)
        expectRelay(*executor, rank == 1 && run == 2 ? counting(platform, 0) : input, 0, 2);
    });
}

TEST(Processes, NameTheStepThatAPeerNeverReaches) {
  std::promise<void> gaveUp;
  asProcesses(2, 3s, [&](const Platform &platform, int rank) {
    auto executor = must(Executor::load(platform, relay(1)));
    if (rank == 1)
      return gaveUp.get_future().wait();
    Array input = counting(platform, 0);
    EXPECT_THAT(messageOf(executor->run({&input, 1})),
                AllOf(HasSubstr("at test.mlir:0:1"), HasSubstr("timed out after 3 s")));
    EXPECT_THAT(messageOf(executor->run({&input, 1})), HasSubstr("load the executable again"));
    gaveUp.set_value();
  });
}

TEST(Processes, MustLoadTheSameExecutable) {
  asProcesses(2, 3s, [&](const Platform &platform, int rank) {
    EXPECT_THAT(messageOf(Executor::load(platform, relay(1 + rank))),
                HasSubstr(rank == 0 ? "timed out" : "differ in their executables"));
  });
}

TEST(Processes, MayHaveNoDevice) {
  asProcesses(5, 1s, [&](const Platform &platform, int) {
    EXPECT_EQ(messageOf(Executor::load(platform, relay(1))), "ok");
  });
}

} // namespace
} // namespace meshfuse::test
