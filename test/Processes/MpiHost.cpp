// The library inside a host that has its own MPI. Four processes run these tests as two pairs.

#include "../Runtime/Builder.h"
#include "meshfuse/CAPI/Runtime.h"
#include "meshfuse/Executable/Format.h"
#include "meshfuse/Runtime/Gather.h"
#include "meshfuse/Runtime/MpiGroup.h"

#include <filesystem>
#include <fstream>
#include <thread>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace meshfuse::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using enum ElementType;

class Pair : public ::testing::Test {
protected:
  void SetUp() override {
    int worldRank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &worldRank);
    pair = worldRank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, pair, worldRank, &communicator);
    group = must(MpiGroup::join({.timeout = 60s, .communicator = MPI_Comm_c2f(communicator)}));
  }

  /// The host's own MPI outlives the group.
  void TearDown() override {
    group.reset();
    EXPECT_EQ(MPI_Barrier(communicator), MPI_SUCCESS);
    MPI_Comm_free(&communicator);
  }

  int pair = 0;
  MPI_Comm communicator = MPI_COMM_NULL;
  std::shared_ptr<MpiGroup> group;
};

TEST_F(Pair, JoinsThroughTheCApi) {
  Builder builder(2);
  Builder::Value from = builder.tensor(Role::Input, {F32, {2}, shard(grid({2}), {"a"})});
  builder.exchange(from, builder.tensor(Role::Output, {F32, {2}, shard(grid({2}), {""})}));
  std::vector<std::byte> file = must(serialize(builder.executable));
  int handle = MPI_Comm_c2f(communicator);
  MfPlatformOptions options = {.joinMpi = true, .mpiCommunicator = &handle};
  // Only the own device's element is right.
  std::array<float, 2> values = {};
  values[group->rank()] = static_cast<float>(10 * pair + group->rank() + 1);

  MfExecutable *executable = nullptr;
  MfPlatform *platform = nullptr;
  MfExecutor *executor = nullptr;
  std::array<MfArray *, 2> arrays = {};
  auto done = [](MfError *error) { EXPECT_STREQ(mfErrorMessage(error), "no error"); };
  done(mfExecutableLoadBytes(file.data(), file.size(), &executable));
  done(mfPlatformCreate(MfTargetCpu, &options, &platform));
  done(mfExecutorCreate(platform, executable, nullptr, 0, &executor));
  done(mfArrayDistribute(platform, executable, 0, values.data(), sizeof values, arrays.data()));
  done(mfExecutorRun(executor, arrays.data(), nullptr, 1, &arrays[1], 1));
  done(mfArrayRead(arrays[1], values.data(), sizeof values));
  EXPECT_THAT(values, ::testing::ElementsAre(10 * pair + 1, 10 * pair + 2));
  for (MfArray *array : arrays)
    mfArrayDestroy(array);
  mfExecutorDestroy(executor);
  mfPlatformDestroy(platform);
  mfExecutableDestroy(executable);
}

TEST_F(Pair, AddsInTheOrderOfTheAddendsAndKeepsNaN) {
  Mesh line = grid({3}, {2, 0, 1});
  Platform platform = cpuPlatform({.processes = group});
  for (Reduction kind : {Reduction::Sum, Reduction::Max}) {
    TensorLayout source{F64, {2}, shard(line, {""}, "a", kind)};
    Builder builder(3);
    Builder::Value from = builder.tensor(Role::Input, source);
    builder.exchange(from, builder.tensor(Role::Output, {F64, {2}, shard(line, {""})}));
    // Only the order (a + b) + c gives the last addend.
    std::map<DeviceId, HostTensor> shards = {{2, tensorOf(F64, {2}, {1e30, 0})},
                                             {0, tensorOf(F64, {2}, {-1e30, NAN})},
                                             {1, tensorOf(F64, {2}, {1. + pair, 0})}};
    std::erase_if(shards, [&](const auto &entry) { return !platform.isLocal(entry.first); });
    Array input = must(Array::fromShards(platform, source, shards));
    Array result = must(builder.load(platform)->run({{input}}))[0];
    EXPECT_EQ(result.devices().size(), group->rank() == 0 ? 2 : 1);
    for (DeviceId device : result.devices())
      EXPECT_THAT(
          numbersOf(must(result.readShard(device))),
          ::testing::ElementsAre(kind == Reduction::Sum ? 1. + pair : 1e30, ::testing::IsNan()));
    EXPECT_EQ(errorOf(confirmReplicas(result)), "no error");
  }
}

TEST_F(Pair, CommunicatesDuringAKernel) {
  // Device 0 stays in its kernel until device 1 has the sum, whose second round device 0 must send.
  std::string signal = concat("summed", pair);
  Mesh line = grid({2});
  TensorLayout whole{F32, {100'000}, shard(line, {""})};
  Builder builder(2);
  Builder::Value addends = builder.scratch({F32, whole.shape, shard(line, {""}, "a")});
  Builder::Value aside = builder.scratch(whole);
  Builder::Value sum = builder.tensor(Role::Output, whole);
  builder.custom("add", {}, addends, "1");
  uint32_t start = builder.start({{addends, sum}});
  builder.custom("linger", {}, aside);
  builder.wait(start);
  builder.custom("signal", {}, aside);
  auto linger = [&](const CustomCall &call) -> Status {
    while (call.device == 0 && !std::filesystem::exists(signal))
      std::this_thread::sleep_for(1ms);
    return {};
  };
  auto dawdle = [](const CustomCall &call) {
    std::this_thread::sleep_for(call.device == 1 ? 50ms : 0ms);
    return addKernel(call);
  };
  auto raise = [&](const CustomCall &) { return std::ofstream(signal).close(), Status(); };
  auto executor = builder.load(cpuPlatform({.timeout = 30s, .processes = group}),
                               {{"add", dawdle}, {"linger", linger}, {"signal", raise}});
  Array result = must(executor->run({}))[0];
  EXPECT_EQ(numbersOf(must(result.readShard(group->rank()))), Numbers(100'000, 2));
}

TEST_F(Pair, TimesOutWhenTheOtherFailsAndRefusesToGoOn) {
  Mesh line = grid({2});
  Builder builder(2);
  Builder::Value addends = builder.scratch({F32, {2}, shard(line, {""}, "a")});
  builder.custom("fail", {}, addends, "1");
  builder.exchange(addends, builder.tensor(Role::Output, {F32, {2}, shard(line, {""})}));
  auto fail = [](const CustomCall &call) {
    return call.device == 1 ? Error("out of luck") : addKernel(call);
  };
  std::string heard;
  auto hear = [&](const Error &error) { heard = error.message(); };
  auto executor = builder.load(
      cpuPlatform({.timeout = 100ms, .processes = group, .onFailure = hear}), {{"fail", fail}});
  std::string error = errorOf(executor->run({}));
  EXPECT_THAT(error, HasSubstr(group->rank() == 1 ? "out of luck"
                                                  : "at test.mlir:1:1: device 0 on rank 0 was "
                                                    "waiting for device 1 on rank 1"));
  EXPECT_EQ(heard, error);
  EXPECT_THAT(errorOf(executor->run({})), HasSubstr("an earlier failure"));
}

TEST(Launched, NeverRunsAloneInSilence) {
  EXPECT_THAT(errorOf(Platform::create(Target::CPU)), HasSubstr("one of 4 processes"));
  EXPECT_EQ(errorOf(Platform::create(Target::CPU, {.alone = true})), "no error");
  EXPECT_THAT(errorOf(MpiGroup::join({.communicator = 999})), HasSubstr("no MPI communicator"));
}

} // namespace
} // namespace meshfuse::testing

int main(int argc, char **argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
  testing::InitGoogleTest(&argc, argv);
  int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
