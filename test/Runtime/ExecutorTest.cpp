// Loading, binding and running.

#include "Builder.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <thread>

namespace meshfuse::testing {
namespace {

using ::testing::HasSubstr;
using enum ElementType;

class ExecutorTest : public ::testing::Test {
protected:
  Array rowsOf(const Numbers &numbers) { return arrayOf(platform, rows, numbers); }
  std::unique_ptr<Executor> load() { return builder.load(platform, {{"add", addKernel}}); }
  std::string loadError() {
    return errorOf(Executor::load(platform, builder.executable, {{"add", addKernel}}));
  }

  /// The result is the argument "x" plus 1.
  void buildIncrement() {
    Builder::Value x = builder.tensor(Role::Input, rows, "x");
    builder.custom("add", {x}, builder.tensor(Role::Output, rows), "1");
  }

  static Numbers resultOf(Executor &executor, const std::vector<Array> &inputs) {
    return numbersOf(must(must(executor.run(inputs))[0].assemble()));
  }

  Platform platform = cpuPlatform();
  Mesh pair = grid({2});
  TensorLayout rows{F32, {3}, shard(pair, {"a"})};
  Builder builder{2};
};

TEST_F(ExecutorTest, NamesTheArgumentThatIsWrong) {
  buildIncrement();
  auto executor = load();
  auto errorWith = [&](const TensorLayout &layout) {
    return errorOf(executor->run({{must(Array::allocate(platform, layout))}}));
  };
  std::string x = "argument 0 (\"x\", at test.mlir:1:0)";
  EXPECT_EQ(errorOf(executor->run({})),
            "the program takes 1 input, but got 0: " + x + " has no value");
  EXPECT_EQ(errorOf(executor->run({{rowsOf(counting(3)), rowsOf(counting(3))}})),
            "the program takes 1 input, but got 2");
  EXPECT_EQ(errorWith({I32, {3}, rows.sharding}), x + " must be 3xf32, but is 3xi32");
  EXPECT_EQ(errorWith({F32, {4}, rows.sharding}), x + " must be 3xf32, but is 4xf32");
  EXPECT_EQ(errorWith({F32, {3}, shard(grid({2}, {1, 0}), {"a"})}),
            x + R"( must be sharded as [{"a"}] on ["a"=2], devices [0, 1], but is sharded as )"
                R"([{"a"}] on ["a"=2], devices [1, 0])");
  EXPECT_THAT(errorWith({F32, {3}, shard(pair, {""}, "a")}), HasSubstr("partial = sum"));
  EXPECT_EQ(errorOf(executor->run({{arrayOf(cpuPlatform(), rows, counting(3))}})),
            x + " is on another platform than the executor");
}

TEST_F(ExecutorTest, SharesConstantsThatOutliveTheExecutorThatMadeThem) {
  Builder::Value constant = builder.tensor(Role::Constant, rows);
  builder.executable.tensors.back().data.resize(rows.globalBytes());
  builder.custom("add", {constant}, builder.tensor(Role::Output, rows), "1");
  auto first = load();
  auto second = load();
  first.reset();
  // This one tends to get the addresses that the first had.
  auto third = load();
  EXPECT_EQ(platform.allocatedBytes(), rows.globalBytes());
  EXPECT_EQ(resultOf(*third, {}), Numbers(3, 1));
}

TEST_F(ExecutorTest, TakesTheSamePlacementUnderOtherNames) {
  buildIncrement();
  TensorLayout renamed{F32, {3}, shard(grid({1, 2}), {"b"})};
  EXPECT_EQ(resultOf(*load(), {arrayOf(platform, renamed, counting(3))}), counting(3, 1));
}

TEST_F(ExecutorTest, RefusesAtLoadWhatItCannotRun) {
  buildIncrement();
  EXPECT_THAT(
      errorOf(Executor::load(platform, builder.executable)),
      HasSubstr("at test.mlir:0:1 calls the custom kernel \"add\", which the host has not"));
  builder.executable.features = {"telepathy"};
  EXPECT_THAT(loadError(), HasSubstr("needs the CPU feature telepathy"));
  builder.executable.arch = "vax";
  EXPECT_THAT(loadError(), HasSubstr("compiled for vax, but this machine is"));
  builder.tensor(Role::Output, {F64, {int64_t{1} << 47}, rows.sharding});
  EXPECT_THAT(loadError(), HasSubstr("needs 1.0 PiB of memory, but this machine has"));
  builder.executable.target = Target::CUDA;
  EXPECT_THAT(loadError(), HasSubstr("compiled for cuda"));
  builder.wait(0);
  EXPECT_THAT(loadError(), HasSubstr("not a communication in flight"));
}

TEST_F(ExecutorTest, BindsAgainAndKeepsOnlyTheWeightsThatRunsRead) {
  Builder::Value packed = builder.tensor(Role::Weight, rows, "packed");
  Builder::Value x = builder.tensor(Role::Input, rows);
  Builder::Value plain = builder.tensor(Role::Weight, rows);
  Builder::Value constant = builder.tensor(Role::Constant, rows);
  HostTensor thousands = tensorOf(F32, {3}, {1000, 2000, 3000});
  builder.executable.tensors.back().data.assign(thousands.data(), thousands.data() + 12);
  Builder::Value prepared = builder.tensor(Role::Prepared, rows);
  builder.custom("add", {packed, constant}, prepared);
  builder.endBinding();
  builder.custom("add", {x, plain, prepared}, builder.tensor(Role::Output, rows));
  auto executor = load();
  EXPECT_THAT(errorOf(executor->run({{rowsOf(counting(3))}})),
              HasSubstr("must be bound before a run, and argument 0 (\"packed\""));
  EXPECT_THAT(errorOf(executor->bind({})), HasSubstr("takes 2 weights, but got 0"));

  std::vector<std::weak_ptr<std::array<float, 3>>> memory;
  auto watched = [&](float value) {
    auto floats = std::make_shared<std::array<float, 3>>(std::array{value, value, value});
    memory.push_back(floats);
    return must(
        Array::wrap(platform, rows, {{0, floats->data()}, {1, floats->data() + 2}}, floats));
  };
  ASSERT_TRUE(executor->bind({{watched(100), watched(10)}}).ok());
  EXPECT_TRUE(memory[0].expired());
  EXPECT_FALSE(memory[1].expired());
  EXPECT_EQ(resultOf(*executor, {rowsOf(counting(3))}), (Numbers{1110, 2111, 3112}));
  ASSERT_TRUE(executor->bind({{watched(200), watched(20)}}).ok());
  EXPECT_TRUE(memory[1].expired());
  EXPECT_EQ(resultOf(*executor, {watched(1)}), (Numbers{1221, 2221, 3221}));
  EXPECT_TRUE(memory[4].expired());
}

TEST_F(ExecutorTest, UpdatesStateInPlaceUnlessItIsShared) {
  Builder::Value x = builder.tensor(Role::Input, rows, "x");
  Builder::Value total = builder.tensor(Role::State, rows, "total");
  builder.custom("add", {x, total}, total);
  auto executor = load();
  Array state = rowsOf({0, 0, 0});
  for (int run = 0; run < 3; ++run)
    EXPECT_EQ(must(executor->run({{rowsOf(counting(3)), state}}))[0].data(1), state.data(1));
  EXPECT_EQ(numbersOf(must(state.assemble())), (Numbers{0, 3, 6}));
  EXPECT_THAT(errorOf(executor->run({{state, state}})),
              HasSubstr("\"total\", at test.mlir:1:1) is overwritten by the run, but shares memory "
                        "with argument 0"));
}

TEST_F(ExecutorTest, RecyclesOnlyTheResultsThatWereDropped) {
  buildIncrement();
  auto executor = load();
  Array kept = must(executor->run({{rowsOf(counting(3))}}))[0];
  void *dropped = must(executor->run({{kept}}))[0].data(0);
  Array sameSize = rowsOf(counting(3));
  EXPECT_NE(dropped, kept.data(0));
  EXPECT_EQ(must(executor->run({{sameSize}}))[0].data(0), dropped);
  executor.reset();
  platform = cpuPlatform();
  EXPECT_EQ(numbersOf(must(kept.assemble())), counting(3, 1));
}

TEST_F(ExecutorTest, RunsFromSeveralThreads) {
  Builder::Value x = builder.tensor(Role::Input, rows);
  Builder::Value next = builder.scratch(rows);
  builder.custom("add", {x}, next, "1");
  builder.exchange(next, builder.tensor(Role::Output, {F32, {3}, shard(pair, {""})}));
  std::array executors = {load(), load()};
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread)
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 50; ++run)
        EXPECT_EQ(resultOf(*executors[run % 2], {rowsOf(counting(3, thread * 100 + run))}),
                  counting(3, thread * 100 + run + 1));
    });
}

TEST_F(ExecutorTest, RunsInTheChildOfAFork) {
  if (dlsym(RTLD_DEFAULT, "__tsan_init"))
    GTEST_SKIP() << "ThreadSanitizer does not let the child of a fork start threads";
  buildIncrement();
  auto executor = load();
  EXPECT_EQ(resultOf(*executor, {rowsOf(counting(3))}), counting(3, 1));
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(resultOf(*executor, {rowsOf(counting(3))}) == counting(3, 1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(ExecutorTest, TracesEachStepOnEachDevice) {
  Builder::Value x = builder.tensor(Role::Input, rows);
  uint32_t start = builder.start({{x, builder.scratch({F32, {3}, shard(pair, {""})})}});
  builder.custom("add", {x}, builder.scratch(rows));
  builder.wait(start);
  Trace trace;
  must(load()->run({{rowsOf(counting(3))}}, &trace));
  ASSERT_EQ(trace.size(), 4U);
  for (DeviceId device : {0, 1}) {
    const TraceEvent &kernel = trace[2 * device];
    const TraceEvent &gather = trace[2 * device + 1];
    EXPECT_EQ(concat(kernel.device, kernel.name, kernel.location),
              concat(device, "addtest.mlir:1:1"));
    EXPECT_EQ(gather.name, "all-gather");
    EXPECT_EQ(gather.kind, TraceEvent::Kind::Communication);
    EXPECT_LE(gather.start, kernel.start);
    EXPECT_GE(gather.duration, kernel.duration);
  }
}

TEST(Trace, GivesOverlappingCommunicationsLanesOfTheirOwn) {
  auto event = [](const char *name, double start) {
    return TraceEvent{name, "", 0, TraceEvent::Kind::Communication, start, 10};
  };
  std::string json = toChromeTrace({event("a", 0), event("b", 5), event("c\xff", 10)});
  EXPECT_THAT(json, HasSubstr(R"("tid":1,"ts":0.0)"));
  EXPECT_THAT(json, HasSubstr(R"("tid":2,"ts":5.0)"));
  EXPECT_THAT(json, HasSubstr(R"("tid":1,"ts":10.0)"));
}

TEST(Platform, RefusesMeaninglessOptions) {
  EXPECT_THAT(errorOf(Platform::create(Target::CPU, {.timeout = std::chrono::seconds(0)})),
              HasSubstr("timeout must be positive"));
  EXPECT_THAT(errorOf(Platform::create(Target::CPU, {.threadsPerDevice = -1})),
              HasSubstr("not -1"));
}

} // namespace
} // namespace meshfuse::testing
