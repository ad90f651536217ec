// The C API. test_installed.py builds examples against it with a C compiler.

#include "meshfuse/CAPI/Compiler.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kProgram = R"(mf.mesh @line = <["x"=2], devices=[1, 0]>
  !t = tensor<3xf32, #mf.sharding<@line, [{"x"}]>>
  func.func @main(%x: !t, %w: !t {mf.weight, mf.name = "w"}) -> (!t {mf.name = "y"}) {
    %y = mf.custom_call "mix"(%x, %w) factors "a,a->a" config "plus" : (!t, !t) -> !t
    return %y : !t
  })";

std::string said(MfError *error) {
  std::string message = mfErrorMessage(error);
  mfErrorDestroy(error);
  return message;
}

#define ASSERT_DONE(call) ASSERT_EQ(said(call), "no error")

/// x + w + 100 times the element's index, unless `*user` says to fail.
MfError *mix(const MfCustomCall *call, void *user) {
  if (*static_cast<bool *>(user))
    return mfErrorCreate(call->config);
  auto at = [](const MfShard &shard) { return static_cast<float *>(shard.data); };
  const MfShard &result = call->outputs[0];
  for (int64_t i = 0; i < result.shape[0]; ++i)
    at(result)[i] =
        at(call->inputs[0])[i] + at(call->inputs[1])[i] + 100.0F * (result.starts[0] + i);
  return nullptr;
}

class CApi : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_DONE(mfCompile(kProgram.data(), kProgram.size(), "p.mlir", nullptr, &executable));
    ASSERT_DONE(mfPlatformCreate(MfTargetCpu, nullptr, &platform));
    MfCustomKernel kernel = {"mix", mix, &fails};
    ASSERT_DONE(mfExecutorCreate(platform, executable, &kernel, 1, &executor));
    ASSERT_DONE(mfArrayDistribute(platform, executable, 0, values.data(), 12, &x));
  }

  void TearDown() override {
    mfPlatformDestroy(platform);
    mfExecutableDestroy(executable);
    mfExecutorDestroy(executor);
    for (MfArray *array : {x, w, y})
      mfArrayDestroy(array);
  }

  MfExecutable *executable = nullptr;
  MfPlatform *platform = nullptr;
  MfExecutor *executor = nullptr;
  MfArray *x = nullptr;
  MfArray *w = nullptr;
  MfArray *y = nullptr;
  std::array<float, 3> values = {1, 2, 3};
  bool fails = false;
};

TEST_F(CApi, DescribesAnExecutable) {
  EXPECT_EQ(mfExecutableCountArguments(executable), 2U);
  EXPECT_EQ(mfExecutableCountResults(executable), 1U);
  MfTensorInfo info;
  ASSERT_DONE(mfExecutableGetArgument(executable, 1, &info));
  EXPECT_EQ(info.role, MfRoleWeight);
  ASSERT_DONE(mfExecutableGetResult(executable, 0, &info));
  EXPECT_STREQ(info.name, "y");
  EXPECT_THAT(std::tuple(info.type.element, info.type.rank, info.type.shape[0], info.type.bytes,
                         info.type.deviceCount),
              testing::FieldsAre(MfF32, 1U, 3, 12U, 2U));
  MfShard shard;
  ASSERT_DONE(mfExecutableGetArgumentShard(executable, 0, 1, &shard));
  EXPECT_EQ(std::tuple(shard.device, shard.starts[0], shard.shape[0]), std::tuple(0, 2, 1));
  char *report = nullptr;
  ASSERT_DONE(mfExecutableReport(executable, MfReportJson, &report));
  EXPECT_THAT(report, HasSubstr("\"peak_bytes\""));
  mfStringDestroy(report);
}

TEST_F(CApi, RunsOnTheHostsMemoryWithItsKernel) {
  size_t argument = 0;
  ASSERT_DONE(mfExecutableFindArgument(executable, "w", &argument));
  std::array<float, 3> own = {30, 10, 20};
  std::array<void *, 2> shards = {&own[1], own.data()};
  ASSERT_DONE(mfArrayWrap(platform, executable, argument, shards.data(), 2, &w));
  ASSERT_DONE(mfExecutorBind(executor, &argument, &w, 1));
  fails = true;
  EXPECT_THAT(said(mfExecutorRun(executor, &x, nullptr, 1, &y, 1)), HasSubstr("plus"));
  fails = false;
  bool donate = true;
  ASSERT_DONE(mfExecutorRun(executor, &x, &donate, 1, &y, 1));
  ASSERT_DONE(mfArrayRead(y, values.data(), 12));
  EXPECT_THAT(values, ElementsAre(11, 122, 233));
  ASSERT_DONE(mfArrayReadShard(y, 1, values.data(), 4));
  EXPECT_EQ(values[0], 233);
  EXPECT_EQ(mfPlatformGetAllocatedBytes(platform), 12);

  MfShard shard;
  EXPECT_THAT(said(mfArrayGetShard(x, 0, &shard)), HasSubstr("donated"));
  ASSERT_DONE(mfArrayGetShard(w, 0, &shard));
  EXPECT_EQ(shard.data, shards[0]);
  ASSERT_DONE(mfArrayWrite(w, values.data(), 12));
  EXPECT_THAT(own, ElementsAre(233, 233, 122));
  ASSERT_DONE(mfArraySetToZero(w));
  EXPECT_THAT(own, ElementsAre(0, 0, 0));
}

TEST_F(CApi, RefusesWrongCalls) {
  MfExecutable *none = nullptr;
  EXPECT_THAT(said(mfCompile("func", 4, "bad.mlir", nullptr, &none)), HasSubstr("bad.mlir:1:"));
  EXPECT_THAT(said(mfCompileFile("missing.mlir", nullptr, &none)), HasSubstr("missing.mlir"));
  EXPECT_THAT(said(mfExecutableLoadBytes("text", 4, &none)), HasSubstr("not a meshfuse"));
  EXPECT_EQ(said(mfExecutableLoad(nullptr, &none)), "mfExecutableLoad: path is null");
  EXPECT_EQ(none, nullptr);
  EXPECT_THAT(said(mfArrayDistribute(platform, executable, 1, values.data(), 8, &w)),
              HasSubstr("has 12 bytes, not 8"));
  EXPECT_THAT(said(mfArrayZeros(platform, executable, 2, &w)), HasSubstr("no argument 2"));
  EXPECT_THAT(said(mfArrayRead(x, values.data(), 4)), HasSubstr("has 12 bytes, not 4"));
  EXPECT_THAT(said(mfArrayReadShard(x, 2, values.data(), 4)), HasSubstr("no position 2"));
  EXPECT_THAT(said(mfExecutorBind(executor, nullptr, &w, 1)), HasSubstr("weight 0 is null"));
  EXPECT_THAT(said(mfExecutorRun(executor, &x, nullptr, 1, &y, 0)), HasSubstr("room for 0"));
  EXPECT_THAT(said(mfExecutorRun(executor, &x, nullptr, 1, &y, 1)), HasSubstr("must be bound"));
  EXPECT_THAT(said(mfPlatformWaitForStream(platform, 0, nullptr)), HasSubstr("only GPUs"));
}

} // namespace
