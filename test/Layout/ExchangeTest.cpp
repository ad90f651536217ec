// Exchanges whose kind, group and cost are worked out by hand.

#include "Layouts.h"

#include <gtest/gtest.h>

namespace meshfuse::test {
namespace {

using Devices = std::vector<DeviceId>;
using Dims = std::vector<std::vector<int>>;

constexpr int kA = 0;
constexpr int kB = 1;

/// A 12x12 matrix on the mesh a=2, b=3.
TensorLayout onGrid(const Dims &dims, std::vector<int> partial = {}) {
  return layoutOf({12, 12}, meshOf({2, 3}), dims, std::move(partial));
}

TensorLayout whole(std::vector<int> partial = {}) { return onGrid({{}, {}}, std::move(partial)); }

TensorLayout onDevice(DeviceId device) {
  return layoutOf({12, 12}, meshOf({}, {device}), {{}, {}});
}

std::string_view kindOf(TensorLayout source, TensorLayout target,
                        std::vector<int64_t> offset = {}) {
  return nameOf(Exchange{std::move(source), std::move(target), std::move(offset)}.kind());
}

TEST(ExchangeKind, OnOneMesh) {
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), onGrid({{kA, kB}, {}})), "local");
  EXPECT_EQ(kindOf(whole({kA}), onGrid({{kB}, {}}, {kA})), "local");
  EXPECT_EQ(kindOf(whole({kA, kB}), whole({kA})), "all-reduce");
  EXPECT_EQ(kindOf(onGrid({{kA}, {kB}}), whole()), "all-gather");
  EXPECT_EQ(kindOf(whole({kA, kB}), onGrid({{kB}, {kA}})), "reduce-scatter");
  EXPECT_EQ(kindOf(onGrid({{kA, kB}, {}}), onGrid({{kA}, {kB}})), "all-to-all");
  EXPECT_EQ(kindOf(onGrid({{kA, kB}, {}}), onGrid({{kB}, {}})), "send-recv");
  EXPECT_EQ(kindOf(onGrid({{kA}, {kB}}), onGrid({{kB}, {kA}})), "send-recv");
  EXPECT_EQ(kindOf(whole({kA, kB}), onGrid({{kA}, {}})), "send-recv");
}

TEST(ExchangeKind, WithARoot) {
  EXPECT_EQ(kindOf(onDevice(7), whole()), "broadcast");
  EXPECT_EQ(kindOf(onDevice(7), onGrid({{kA}, {kB}})), "scatter");
  EXPECT_EQ(kindOf(onGrid({{kB, kA}, {}}), onDevice(0)), "gather");
  EXPECT_EQ(kindOf(whole({kA, kB}), onDevice(0)), "reduce");
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), onDevice(0)), "send-recv");
  EXPECT_EQ(kindOf(whole({kA}), onDevice(0)), "send-recv");
  EXPECT_EQ(kindOf(onDevice(0), onDevice(1)), "send-recv");
}

TEST(ExchangeKind, IgnoresAxesOfSizeOne) {
  Mesh mesh = meshOf({1, 3});
  EXPECT_EQ(kindOf(layoutOf({7}, mesh, {{kA, kB}}), layoutOf({7}, mesh, {{kB}})), "local");
  EXPECT_EQ(kindOf(layoutOf({7}, mesh, {{}}, {kA}), layoutOf({7}, mesh, {{}})), "local");
}

TEST(ExchangeKind, NestsOnlyWhereUnitsCutAlike) {
  auto refine = [](int64_t size) {
    TensorLayout coarse = layoutOf({size}, meshOf({2, 3}), {{kA}});
    coarse.sharding.dims[0].unit = 4;
    return kindOf(coarse, layoutOf({size}, meshOf({2, 3}), {{kA, kB}}));
  };
  EXPECT_EQ(refine(16), "local");
  EXPECT_EQ(refine(12), "send-recv"); // 8 and 4, against 6 and 6.
}

TEST(ExchangeKind, WithAnOffsetIsNoCollective) {
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), onGrid({{kA}, {}}), {1, 0}), "send-recv");
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), whole(), {0, 1}), "send-recv");
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), onGrid({{kA}, {}}), {0, 1}), "local");
  EXPECT_EQ(kindOf(onGrid({{kA}, {}}), whole(), {0, 0}), "all-gather");
}

TEST(ExchangeGroup, FollowsShardsOrAddends) {
  EXPECT_EQ((Exchange{onGrid({{kA}, {kB}}), onGrid({{kA}, {}})}.group(4)), (Devices{3, 4, 5}));
  EXPECT_EQ((Exchange{onGrid({{kB, kA}, {}}), whole()}.group(4)), (Devices{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ((Exchange{whole({kB, kA}), whole()}.group(4)), (Devices{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ((Exchange{whole({kA, kB}), onGrid({{kB}, {kA}})}.group(4)),
            (Devices{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ((Exchange{onDevice(9), whole()}.group(9)), (Devices{0, 1, 2, 3, 4, 5, 9}));
  EXPECT_EQ((Exchange{onDevice(2), whole()}.group(5)), (Devices{0, 1, 2, 3, 4, 5}));
}

TEST(ExchangeStaging, IsNothingForContiguousMessages) {
  EXPECT_EQ((Exchange{onGrid({{kA, kB}, {}}), whole()}.stagingBytes(0)), 0);
  EXPECT_EQ((Exchange{onDevice(0), onGrid({{kA, kB}, {}})}.stagingBytes(0)), 0);
  EXPECT_EQ((Exchange{onGrid({{kA}, {}}), onGrid({{kB}, {}})}.stagingBytes(0)), 0);
  TensorLayout elsewhere = layoutOf({12, 12}, meshOf({2, 3}, {6, 7, 8, 9, 10, 11}), {{kA}, {kB}});
  EXPECT_EQ((Exchange{onGrid({{kA}, {kB}}), elsewhere}.stagingBytes(7)), 0);
  EXPECT_EQ((Exchange{onGrid({{}, {kA}}), whole()}.stagingBytes(0)), 12 * 12 * 4);
}

TEST(ExchangeStaging, CoversReductionsThatNcclCannotDo) {
  // Three addends, with and without a second group that must get the same bits.
  EXPECT_EQ((Exchange{whole({kB}), whole()}.stagingBytes(0)), 12 * 12 * 4);
  Exchange allReduce = {whole({kA, kB}), whole()};
  EXPECT_EQ(allReduce.stagingBytes(0), 0);
  allReduce.source.type = allReduce.target.type = ElementType::BF16;
  EXPECT_EQ(allReduce.stagingBytes(0), 12 * 12 * 2);
  allReduce.source.type = allReduce.target.type = ElementType::F32;
  allReduce.source.sharding.partialKind = Reduction::Max;
  EXPECT_EQ(allReduce.stagingBytes(0), 12 * 12 * 4);
  allReduce.source.type = allReduce.target.type = ElementType::I32;
  EXPECT_EQ(allReduce.stagingBytes(0), 0);

  EXPECT_EQ((Exchange{whole({kA}), onGrid({{kA}, {}})}.stagingBytes(0)), 0);
  EXPECT_EQ((Exchange{whole({kB}), onGrid({{}, {kB}})}.stagingBytes(0)), 2 * 12 * 12 * 4);
  Mesh line = meshOf({3});
  EXPECT_EQ(
      (Exchange{layoutOf({7}, line, {{}}, {kA}), layoutOf({7}, line, {{kA}})}.stagingBytes(0)),
      3 * 3 * 4);
}

TEST(ExchangeSharing, CutsOneLargeDemandButNoSmallOne) {
  auto toOneDevice = [](int64_t rows) {
    return Exchange{layoutOf({rows, 64}, meshOf({4}), {{}, {}}),
                    layoutOf({rows, 64}, meshOf({}, {9}), {{}, {}})}
        .incoming(9);
  };
  EXPECT_EQ(toOneDevice(8).size(), 1U);
  std::vector<Transfer> quarters;
  for (DeviceId from = 0; from < 4; ++from)
    quarters.push_back({from, 9, {{{from * int64_t{256}, (from + 1) * int64_t{256}}, {0, 64}}}});
  EXPECT_EQ(toOneDevice(1024), quarters);
}

TEST(ExchangeSharing, PairsReplicasWithReceivers) {
  Exchange exchange = {layoutOf({1024, 1024}, meshOf({3}), {{}, {}}),
                       layoutOf({1024, 1024}, meshOf({3}, {3, 4, 5}), {{}, {}})};
  for (DeviceId from = 0; from < 3; ++from)
    EXPECT_EQ(exchange.outgoing(from),
              (std::vector<Transfer>{{from, from + 3, {{{0, 1024}, {0, 1024}}}}}));
}

/// Visiting all devices for each device would take hours here.
TEST(ExchangeTransfers, VisitOnlyPeers) {
  constexpr DeviceId kDevices = 1 << 16;
  TensorLayout line = layoutOf({int64_t{kDevices} * 4}, meshOf({kDevices}), {{kA}});
  Exchange shift = {line, line, {1}};
  for (DeviceId device = 1; device + 1 < kDevices; ++device) {
    ASSERT_EQ(shift.incoming(device).back().from, device + 1);
    ASSERT_EQ(shift.outgoing(device).back().to, device - 1);
  }
}

TEST(ExchangeVerify, NamesTheFault) {
  auto fault = [](const Exchange &exchange) { return messageOf(exchange.verify()); };
  TensorLayout halves = whole();
  halves.type = ElementType::F16;
  EXPECT_EQ(fault({whole(), halves}), "the source holds f32, but the target holds f16");
  EXPECT_EQ(fault({whole(), onGrid({{kA}, {kA}})}), "the target: axis \"a\" is used twice");
  EXPECT_EQ(fault({whole(), layoutOf({12, 11}, meshOf({2}), {{}, {}})}),
            "the source has shape [12, 12], but the target has [12, 11]");
  EXPECT_EQ(fault({whole(), whole(), {1}}), "the offset has 1 dimensions, but the tensors have 2");
  EXPECT_EQ(fault({whole(), whole(), {0, INT64_MIN}}),
            "offset [0, -9223372036854775808] is beyond the limit of 2^48");
  EXPECT_EQ(fault({onDevice(0), whole({kA})}), "a partial target must be on the source's mesh");
  EXPECT_EQ(fault({whole({kA}), whole({kB})}),
            "the target is partial over \"b\", but the source is not");
  TensorLayout maxima = whole({kA});
  maxima.sharding.partialKind = Reduction::Max;
  EXPECT_EQ(fault({maxima, whole({kA})}),
            "the source is a partial max, but the target is a partial sum");
  Mesh wide = meshOf({2048});
  EXPECT_EQ(
      fault({layoutOf({kMaxElements}, wide, {{}}, {kA}), layoutOf({kMaxElements}, wide, {{}})}),
      "the 2048 addends of shape [281474976710656] are above the limit of 2^58 elements");
}

} // namespace
} // namespace meshfuse::test
