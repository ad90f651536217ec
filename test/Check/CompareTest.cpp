// Each way in which a result can be wrong must be caught.

#include "meshfuse/Check/Compare.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

namespace meshfuse::check {
namespace {

using testing::HasSubstr;
using Floats = std::vector<float>;

constexpr double kTolerance = 1e-5;

Mesh pair() { return *Mesh::create({{"x", 2}}); }
Sharding split() { return {pair(), {{.axes = {0}}}}; }
Sharding replicated() { return Sharding::replicated(pair(), 1); }

/// The error for an array with these `shards`, or "right".
template <typename T>
std::string judge(const Sharding &sharding, const std::vector<std::vector<T>> &shards,
                  const std::vector<T> &wanted, double tolerance = kTolerance) {
  ElementType type = std::is_integral_v<T> ? ElementType::I64 : ElementType::F32;
  Shape shape = {std::ssize(wanted)};
  Array array = *Array::allocate(*Platform::create(Target::CPU), {type, shape, sharding});
  for (DeviceId device : array.devices())
    std::ranges::copy(shards[device], static_cast<T *>(array.data(device)));
  Expected<double> error =
      compare(array, {HostTensor::view(type, shape, wanted.data()), tolerance});
  return error.ok() ? "right" : error.error().message();
}

TEST(Compare, AllowsRoundingOnlyWithATolerance) {
  float next = std::nextafter(2.0F, 3.0F);
  EXPECT_EQ(judge<float>(split(), {{1}, {next}}, {1, 2}), "right");
  EXPECT_THAT(judge<float>(split(), {{1}, {next}}, {1, 2}, 0),
              HasSubstr("got 2.0000002, wanted 2"));
}

TEST(Compare, IntegersAreExact) {
  constexpr int64_t kLarge = int64_t{1} << 60;
  EXPECT_THAT(judge<int64_t>(split(), {{kLarge}, {kLarge + 1}}, {kLarge, kLarge}),
              HasSubstr("device 1: index [1]"));
}

TEST(Compare, FindsOneWrongElementThatTheNormHides) {
  Floats half(100'000, 1);
  Floats other = half;
  other[7] = 1.001F;
  EXPECT_EQ(
      judge<float>(split(), {half, other}, Floats(200'000, 1)),
      "device 1: index [100007]: got 1.001, wanted 1 (1 of the shard's 100000 elements wrong)");
}

TEST(Compare, AHugeElementHidesNoOther) {
  EXPECT_THAT(judge<float>(split(), {{1e30F, 1}, {1, 1}}, {1e30F, 2, 1, 1}),
              HasSubstr("index [1]"));
}

TEST(Compare, FindsASmallErrorInAllOfOneShard) {
  EXPECT_THAT(judge<float>(split(), {{1, 1}, {1.000012F, 1.000012F}}, {1, 1, 1, 1}),
              HasSubstr("device 1: relative error"));
}

TEST(Compare, NaNAndInfinitiesMustBeInPlace) {
  EXPECT_EQ(judge<float>(split(), {{NAN}, {-INFINITY}}, {NAN, -INFINITY}), "right");
  for (auto [got, wanted] : {std::pair<float, float>{NAN, 1},
                             {1, NAN},
                             {INFINITY, 3e38F},
                             {3e38F, INFINITY},
                             {INFINITY, -INFINITY},
                             {INFINITY, NAN}})
    EXPECT_THAT(judge<float>(split(), {{1}, {got}}, {1, wanted}), HasSubstr("index [1]"));
}

TEST(Compare, NothingButZeroIsCloseToAllZeros) {
  EXPECT_EQ(judge<float>(split(), {{0}, {-0.0F}}, {0, 0}), "right");
  EXPECT_THAT(judge<float>(split(), {{0}, {1e-30F}}, {0, 0}), HasSubstr("index [1]"));
}

TEST(Compare, JudgesEveryReplica) {
  EXPECT_THAT(judge<float>(replicated(), {{1, 2}, {1, 3}}, {1, 2}),
              HasSubstr("device 1: index [1]"));
}

TEST(Compare, ReplicasAgreeBitForBit) {
  EXPECT_EQ(judge<float>(replicated(), {{1, 2}, {1, std::nextafter(2.0F, 3.0F)}}, {1, 2}),
            "replicas differ at index [1]: device 0 has 2, and device 1 has 2.0000002");
}

TEST(Compare, CombinesTheAddendsOfEachReplica) {
  Sharding partial = Sharding::replicated(*Mesh::create({{"copy", 2}, {"part", 2}}), 1);
  partial.partialAxes = {1};
  EXPECT_EQ(judge<float>(partial, {{1}, {2}, {1}, {2}}, {3}), "right");
  EXPECT_THAT(judge<float>(partial, {{1}, {2}, {1}, {3}}, {3}),
              HasSubstr("the sum of devices 2, 3: index [0]: got 4, wanted 3"));
  EXPECT_THAT(judge<float>(partial, {{1}, {2}, {2}, {1}}, {3}), HasSubstr("replicas differ"));
}

} // namespace
} // namespace meshfuse::check
