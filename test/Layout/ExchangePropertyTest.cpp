// Exchanges in bulk, each checked element by element.

#include "ExchangeOracle.h"
#include "Generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace meshfuse::test {
namespace {

/// Every way to split a matrix on a 2x2x2 mesh.
std::vector<TensorLayout> matrixLayouts(const Shape &shape) {
  std::set<std::vector<std::vector<int>>> splits;
  std::vector<int> order = {0, 1, 2};
  do {
    for (auto middle = order.begin(); middle <= order.end(); ++middle)
      for (auto end = middle; end <= order.end(); ++end)
        splits.insert({std::vector(order.begin(), middle), std::vector(middle, end)});
  } while (std::ranges::next_permutation(order).found);
  std::vector<TensorLayout> layouts;
  layouts.reserve(splits.size());
  for (const auto &dims : splits)
    layouts.push_back(layoutOf(shape, meshOf({2, 2, 2}), dims));
  return layouts;
}

void checkAllPairs(const Shape &shape) {
  std::vector<TensorLayout> layouts = matrixLayouts(shape);
  ASSERT_EQ(layouts.size() * (layouts.size() - 1), 2352U);
  for (const TensorLayout &source : layouts)
    for (const TensorLayout &target : layouts)
      ASSERT_EQ(findFault({source, target}), "");
}

TEST(AllPairs, OfAnEvenMatrix) { checkAllPairs({8, 8}); }
TEST(AllPairs, OfAnUnevenMatrix) { checkAllPairs({11, 5}); }

TEST(RandomExchanges, OfEveryKindAreExact) {
  Generator generator;
  std::set<ExchangeKind> kinds;
  for (int round = 0; round < 3000; ++round) {
    Exchange exchange = generator.exchange(/*shifts=*/false);
    ASSERT_EQ(findFault(exchange), "");
    kinds.insert(exchange.kind());
  }
  EXPECT_EQ(kinds.size(), 10U);
}

TEST(RandomExchanges, WithAnOffsetAreExact) {
  Generator generator;
  for (int round = 0; round < 2000; ++round)
    ASSERT_EQ(findFault(generator.exchange(/*shifts=*/true)), "");
}

TEST(RandomExchanges, StageAlikeOnDevicesWithEqualShapes) {
  Generator generator;
  for (int round = 0; round < 2000; ++round) {
    Exchange exchange = generator.exchange(/*shifts=*/round % 2 == 1);
    std::map<std::vector<Shape>, int64_t> byShapes;
    for (DeviceId device : exchange.participants()) {
      std::vector<Shape> shapes;
      for (std::optional<Box> box : {exchange.source.boxOn(device), exchange.target.boxOn(device)})
        shapes.push_back(box ? box->shape() : Shape{-1});
      int64_t bytes = exchange.stagingBytes(device);
      ASSERT_EQ(byShapes.emplace(shapes, bytes).first->second, bytes) << "round " << round;
    }
  }
}

/// Large enough for replicas to cut what they send.
TEST(RandomExchanges, ThatAreCutAreExact) {
  Generator generator;
  for (int round = 0; round < 40; ++round) {
    Shape shape = {generator.pick(1, 5), generator.pick(30, 40), generator.pick(50, 60)};
    Exchange exchange = {generator.layout(shape, generator.mesh(), {}, false),
                         generator.layout(shape, generator.mesh(), {}, false)};
    exchange.source.type = exchange.target.type = ElementType::F64;
    ASSERT_EQ(findFault(exchange), "");
  }
}

TEST(RandomExchanges, ShareTheSendingAmongReplicas) {
  Generator generator;
  for (int round = 0; round < 1000; ++round) {
    Shape shape = {generator.pick(1, 40), generator.pick(3000, 3100), generator.pick(3000, 3100)};
    Mesh mesh = generator.mesh();
    Exchange exchange = {
        generator.layout(shape, mesh, {}, false),
        generator.layout(shape, round % 2 == 1 ? mesh : generator.mesh(), {}, false)};
    std::map<std::optional<Box>, std::vector<int64_t>> loads;
    for (DeviceId device : mesh.devices()) {
      int64_t &load = loads[exchange.source.boxOn(device)].emplace_back();
      for (const Transfer &transfer : exchange.outgoing(device))
        load += transfer.to == device ? 0 : transfer.box.volume();
    }
    for (const auto &[shard, sent] : loads)
      ASSERT_LE(std::ranges::max(sent) * std::ssize(sent) * 8,
                std::reduce(sent.begin(), sent.end()) * 9)
          << "round " << round;
  }
}

} // namespace
} // namespace meshfuse::test
