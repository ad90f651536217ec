// What a software profile does to times, worked out on paper.

#include "PaperWorkloads.h"

#include <gtest/gtest.h>

#include <cmath>

namespace meshfuse::planner {
namespace {

using namespace paper;

void expectMs(const Builder &builder, const Cluster &cluster, const Software &software, double ms) {
  for (SimulationOptions options : {SimulationOptions{.shortcuts = false}, {.timeline = false}}) {
    Expected<Simulation> simulation = simulate(builder.workload, cluster, software, options);
    ASSERT_TRUE(simulation.ok()) << simulation.error().message();
    EXPECT_NEAR(simulation->stepSeconds, ms * kMs, 1e-9);
  }
}

TEST(SoftwareTimes, CollectivesCanBlockWhileSendsDoNot) {
  auto make = [](const Exchange &exchange) {
    Builder builder({{0, 1}});
    builder.function("main");
    uint32_t start = builder.start({exchange});
    builder.kernels(0, 3);
    builder.wait(start);
    return builder;
  };
  Software software{.overlapsCollectives = false};
  expectMs(make(makeAllReduce(makeLine({0, 1}), 5000)), makeNodes(1, 2), software, 5 + 3);
  expectMs(make(makeSend(0, 1, 5000)), makeNodes(1, 2), software, 5);
}

// The send lasts from 2 to 22 ms.
TEST(SoftwareTimes, AHostThatWaitsForASendLosesItsLead) {
  Builder builder({{0}, {1}});
  builder.function("main");
  builder.exchange(makeSend(0, 1, 20000));
  builder.kernels(1, 5);
  Software software{.hostSecondsPerOp = 2 * kMs};
  expectMs(builder, makeNodes(1, 2), software, 22 + 5);
  software.hostWaitsForSends = true;
  expectMs(builder, makeNodes(1, 2), software, 22 + 5 * 2 + 1);
}

// The host of device 1 waits for its send until 23 ms, and that of device 2 until 3 ms. Both leave
// the first all-reduce at 26 ms, but the late host issues the second only at 33 ms. So device 2
// sends from 34 to 35 ms.
TEST(SoftwareTimes, ACollectiveDoesNotBringHostsBackIntoStep) {
  Builder builder({{0}, {1, 2}, {3}});
  Exchange sum = makeAllReduce(makeLine({1, 2}), 1000);
  builder.function("main");
  builder.kernels(0, 10);
  builder.wait(builder.start({makeSend(0, 1, 1000), makeSend(3, 2, 1000)}));
  builder.exchange(sum);
  builder.kernels(1, 3);
  builder.exchange(sum);
  builder.wait(builder.start({makeSend(1, 0, 1000), makeSend(2, 3, 1000)}));
  builder.kernels(2, 5);
  expectMs(builder, makeNodes(1, 4), {.hostWaitsForSends = true}, 10 + 1 + 1 + 3 + 1 + 1 + 5);
  expectMs(builder, makeNodes(1, 4), {.hostSecondsPerOp = 2 * kMs, .hostWaitsForSends = true},
           35 + 5 * 2 + 1);
}

TEST(SoftwareTimes, EachLevelOfLinksHasItsEfficiency) {
  Builder builder({{0, 1, 2}});
  builder.function("main");
  builder.exchange(makeSend(0, 1, 1000));
  builder.exchange(makeSend(1, 2, 1000));
  expectMs(builder, makeNodes(2, 2), {.linkEfficiencies = {0.5, 0.1}}, 2 + 40);
  expectMs(builder, makeNodes(2, 2), {.linkEfficiencies = {0.5}}, 2 + 8);
}

TEST(SoftwareTimes, KernelsSlowDownBySourceAndWithMoreNodes) {
  Builder builder({{0, 1, 2, 3}});
  builder.function("main");
  builder.kernel({0}).location = "loss:1:1";
  builder.kernel({0}).location = "lossless:1:1";
  expectMs(builder, makeNodes(1, 4), {.sourceEfficiencies = {{"loss", 0.25}}}, 4 + 1);
  expectMs(builder, makeNodes(8, 4), {.nodeSpread = 0.5}, 2);
  expectMs(builder, makeNodes(8, 2), {.nodeSpread = 0.5}, 2 + std::sqrt(2 * std::log(2.0)));
}

TEST(SoftwareTimes, ProductsRunInWholeWavesOfTiles) {
  // Four processors take 1 s for a wave of tiles of 128 x 128 x 1.
  DeviceModel device{.memoryRate = 1, .vectorRate = 1, .processors = 4};
  device.productRates[ElementType::F32] = 4 * 2 * 128 * 128;
  auto seconds = [&](int64_t m, int64_t n, const Software &software = {}) {
    return *kernelSeconds({.products = {{.m = m, .n = n}}}, device, software);
  };
  EXPECT_DOUBLE_EQ(seconds(512, 256), 2);
  EXPECT_DOUBLE_EQ(seconds(512, 256, {.productEfficiency = 0.5}), 4);
  EXPECT_DOUBLE_EQ(seconds(7 * 128, 128), 2);
  // One wave of small tiles.
  EXPECT_DOUBLE_EQ(seconds(128, 128), 1.5 / 4);
}

TEST(SoftwareTimes, AProfileKeepsItsConstantsAndRefusesBadOnes) {
  Software software = *Software::load("megatron-deepspeed");
  EXPECT_EQ(*Software::parse(software.toJson(), "copy"), software);
  EXPECT_FALSE(Software::parse(R"({"link_efficiencies": [0.5, 0]})", "bad").ok());
  EXPECT_FALSE(Software{.linkEfficiencies = {}}.verify().ok());
}

} // namespace
} // namespace meshfuse::planner
