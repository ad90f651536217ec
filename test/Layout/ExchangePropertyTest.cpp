// Exchanges in bulk, each checked element by element.

#include "ExchangeOracle.h"
#include "Layouts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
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

class Generator {
public:
  /// The engine's sequence is fixed by the standard; those of the distributions are not.
  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  }

  Shape shape(int64_t rank, int64_t low, int64_t high) {
    Shape sizes(rank);
    std::ranges::generate(sizes, [&] { return pick(low, high); });
    return sizes;
  }

  /// Some of 18 devices, in any order.
  Mesh mesh() {
    Shape sizes = shape(pick(0, 2), 1, 3);
    if (pick(0, 1) == 1)
      sizes.push_back(2);
    std::vector<DeviceId> devices = permutation(18);
    devices.resize(elementCount(sizes));
    return meshOf(sizes, devices);
  }

  /// The axes in `partial` hold addends. Any other may as well, if `addPartial`.
  TensorLayout layout(const Shape &shape, const Mesh &mesh, const std::vector<int> &partial,
                      bool addPartial) {
    TensorLayout layout =
        layoutOf(shape, mesh, std::vector<std::vector<int>>(shape.size()), partial);
    for (int axis : permutation(mesh.axes().size())) {
      int64_t use = pick(addPartial ? -2 : -1, std::ssize(shape) - 1);
      if (use == -1 || std::ranges::count(partial, axis) > 0)
        continue;
      (use < 0 ? layout.sharding.partialAxes : layout.sharding.dims[use].axes).push_back(axis);
    }
    for (size_t dim = 0; dim < shape.size(); ++dim)
      if (int64_t unit = pick(1, 4); shape[dim] % unit == 0)
        layout.sharding.dims[dim].unit = unit;
    return layout;
  }

  Exchange exchange(bool shifts) {
    Shape sizes = shape(pick(0, 3), 0, 8);
    Exchange made = {layout(sizes, mesh(), {}, pick(0, 1) == 1)};
    if (shifts) {
      made.offset.resize(sizes.size());
      for (size_t dim = 0; dim < sizes.size(); ++dim)
        if (pick(0, 1) == 1)
          std::tie(made.offset[dim], sizes[dim]) = std::pair{pick(-4, 4), pick(0, 8)};
    }
    const Sharding &source = made.source.sharding;
    std::vector<int> kept = source.partialAxes;
    kept.resize(pick(0, std::ssize(kept)));
    made.target = pick(0, 1) == 1 ? layout(sizes, source.mesh, kept, false)
                                  : layout(sizes, mesh(), {}, false);
    return made;
  }

private:
  std::vector<int> permutation(size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    for (int64_t index = 1; index < std::ssize(values); ++index)
      std::swap(values[index], values[pick(0, index)]);
    return values;
  }

  std::mt19937_64 engine; // NOLINT(bugprone-random-generator-seed): the same cases on every run.
};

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
