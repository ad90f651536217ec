// Every kind of exchange on GPUs, checked element by element on every replica: with a GPU for each
// device, with all on one GPU, and with two to a GPU.

#include "../../Layout/Generator.h"
#include "Programs.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

namespace meshfuse::test {
namespace {

using enum ElementType;
constexpr int kA = 0;
constexpr int kB = 1;
/// What a target holds before the exchange.
constexpr double kUntouched = 1;

/// The element at a row-major index of the addend with a row-major index along the partial axes.
using Values = std::function<double(int64_t index, int64_t addend)>;

/// Integers whose sums and products are exact in every type, for up to four addends.
double smallInteger(int64_t index, int64_t addend) {
  uint64_t hash = (index * 31 + addend + 1) * 0x9e3779b97f4a7c15U;
  return static_cast<double>((hash >> 40) % 7) - 3;
}

/// The row-major index in `shape` of element `local` of `box`, moved by `offset`; -1 if outside.
int64_t globalIndex(const Box &box, int64_t local, const Shape &shape,
                    const std::vector<int64_t> &offset) {
  int64_t index = 0;
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
    int64_t at = box.dims[dim].begin + local % box.dims[dim].size();
    at += offset.empty() ? 0 : offset[dim];
    if (at < 0 || at >= shape[dim])
      return -1;
    index += at * stride;
    local /= box.dims[dim].size();
  }
  return index;
}

int64_t addendAt(const Sharding &sharding, int64_t position) {
  int64_t addend = 0;
  for (int axis : sharding.partialAxes)
    addend = addend * sharding.mesh.axes()[axis].size + sharding.mesh.coordinate(position, axis);
  return addend;
}

/// The addends of the source that `device` must reduce: all, but for the axes that stay partial.
std::set<int64_t> addendsFor(const Exchange &exchange, DeviceId device) {
  const Mesh &mesh = exchange.source.sharding.mesh;
  std::set<int64_t> addends;
  for (int64_t position = 0; position < mesh.size(); ++position)
    if (std::ranges::all_of(exchange.target.sharding.partialAxes, [&](int axis) {
          return mesh.coordinate(position, axis) == mesh.coordinate(*mesh.positionOf(device), axis);
        }))
      addends.insert(addendAt(exchange.source.sharding, position));
  return addends;
}

double reduce(Reduction kind, double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return NAN;
  return std::array{a + b, a * b, std::max(a, b), std::min(a, b)}[static_cast<size_t>(kind)];
}

HostTensor expectedShard(const Exchange &exchange, DeviceId device, const Values &values) {
  Box box = *exchange.target.boxOn(device);
  std::set<int64_t> addends = addendsFor(exchange, device);
  return tensorOf(exchange.target.type, box.shape(), [&](int64_t local) {
    int64_t index = globalIndex(box, local, exchange.source.shape, exchange.offset);
    if (index < 0)
      return kUntouched;
    double total = values(index, *addends.begin());
    for (auto addend = std::next(addends.begin()); addend != addends.end(); ++addend)
      total = reduce(exchange.source.sharding.partialKind, total, values(index, *addend));
    return exchange.target.type == I1 ? static_cast<double>(total != 0) : total;
  });
}

Array arrayOf(const Platform &platform, const TensorLayout &layout, const Values &values) {
  std::map<DeviceId, HostTensor> shards;
  for (int64_t position = 0; DeviceId device : layout.sharding.mesh.devices()) {
    Box box = *layout.boxOn(device);
    int64_t addend = addendAt(layout.sharding, position++);
    shards.emplace(device, tensorOf(layout.type, box.shape(), [&](int64_t local) {
                     return values(globalIndex(box, local, layout.shape, {}), addend);
                   }));
  }
  return must(Array::fromShards(platform, layout, shards));
}

Exchange typed(Exchange exchange, ElementType type, Reduction kind = Reduction::Sum) {
  for (TensorLayout *layout : {&exchange.source, &exchange.target}) {
    layout->type = type;
    if (layout->sharding.isPartial())
      layout->sharding.partialKind = kind;
  }
  return exchange;
}

/// The parameter is `PlatformOptions::gpus`.
class Exchanges : public testing::TestWithParam<std::vector<int>> {
protected:
  /// Runs `bucket` as one communication, and checks its results and the bytes that it counts.
  void check(const std::vector<Exchange> &bucket, const Values &values = smallInteger) {
    DeviceId last = 0;
    for (const Exchange &exchange : bucket)
      last = std::max(last, exchange.participants().back());
    ProgramBuilder builder(last + 1);
    std::vector<std::pair<BufferId, BufferId>> items;
    std::vector<std::vector<int64_t>> offsets;
    std::vector<Array> inputs;
    for (const Exchange &exchange : bucket) {
      items.push_back(
          {builder.input(exchange.source), builder.input(exchange.target, Role::State)});
      offsets.push_back(exchange.offset);
      inputs.push_back(arrayOf(platform, exchange.source, values));
      inputs.push_back(arrayOf(platform, exchange.target, [](auto...) { return kUntouched; }));
    }
    builder.wait(builder.start(items, offsets));

    auto executor = must(Executor::load(platform, builder.executable));
    std::vector<Array> results = must(executor->run(inputs));
    std::map<DeviceId, int64_t> uncounted = executor->receivedBytes();
    for (size_t item = 0; item < bucket.size(); ++item) {
      for (DeviceId device : results[item].devices()) {
        std::vector<double> wanted = valuesOf(expectedShard(bucket[item], device, values));
        EXPECT_THAT(valuesOf(must(results[item].readShard(device))),
                    testing::Pointwise(testing::NanSensitiveDoubleEq(), wanted))
            << "item " << item << ", " << nameOf(bucket[item].kind()) << " of "
            << nameOf(bucket[item].source.type) << ", on device " << device;
        uncounted[device] -= bucket[item].receivedBytes(device);
      }
    }
    EXPECT_THAT(uncounted, testing::Each(testing::Pair(testing::_, 0)));
  }

  Platform platform = cudaPlatform({.gpus = GetParam()});
};

/// One of each kind, in the order of ExchangeKind. `line` has devices 0 to 3, and `root` is 0 or 4.
std::vector<Exchange> everyKind(const Shape &shape, const Mesh &line, DeviceId root) {
  TensorLayout whole = layoutOf(shape, line, {{}, {}});
  TensorLayout rows = layoutOf(shape, line, {{kA}, {}});
  TensorLayout columns = layoutOf(shape, line, {{}, {kA}});
  TensorLayout partial = layoutOf(shape, line, {{}, {}}, {kA});
  TensorLayout lone = layoutOf(shape, meshOf({}, {root}), {{}, {}});
  TensorLayout elsewhere = layoutOf(shape, meshOf({3}, {4, 2, 0}), {{}, {kA}});
  return {{whole, columns}, {partial, whole}, {rows, whole},   {partial, rows}, {rows, columns},
          {lone, whole},    {partial, lone},  {columns, lone}, {lone, columns}, {rows, elsewhere}};
}

TEST_P(Exchanges, OfEveryKindAlone) {
  for (size_t kind = 0; const Exchange &exchange : everyKind({8, 16}, meshOf({4}), 0)) {
    ASSERT_EQ(exchange.kind(), static_cast<ExchangeKind>(kind++));
    check({exchange});
  }
}

TEST_P(Exchanges, WithPermutedDevices) { check(everyKind({8, 16}, meshOf({4}, {2, 0, 3, 1}), 0)); }
TEST_P(Exchanges, WithTheRootOutside) { check(everyKind({8, 16}, meshOf({4}, {3, 1, 0, 2}), 4)); }
TEST_P(Exchanges, WithUnevenShards) { check(everyKind({10, 7}, meshOf({4}, {1, 0, 3, 2}), 0)); }
TEST_P(Exchanges, WithEmptyShards) { check(everyKind({1, 3}, meshOf({4}), 0)); }
TEST_P(Exchanges, OfNothing) { check(everyKind({0, 4}, meshOf({4}), 0)); }

TEST_P(Exchanges, InGroupsOnBothAxesAtOnce) {
  Mesh grid = meshOf({2, 2}, {3, 0, 2, 1});
  // Of the two groups that gather or scatter 7 rows, only the one with 4 has even shards.
  check({{layoutOf({4, 4}, grid, {{kB}, {}}, {kA}), layoutOf({4, 4}, grid, {{kB}, {}})},
         {layoutOf({4, 4}, grid, {{}, {}}, {kA, kB}), layoutOf({4, 4}, grid, {{}, {}}, {kA})},
         {layoutOf({7, 4}, grid, {{kA, kB}, {}}), layoutOf({7, 4}, grid, {{kA}, {}})},
         {layoutOf({7, 4}, grid, {{kB}, {}}, {kA}), layoutOf({7, 4}, grid, {{kB, kA}, {}})},
         {layoutOf({4, 4}, grid, {{kB}, {kA}}), layoutOf({4, 4}, grid, {{}, {}})},
         {layoutOf({4, 4}, grid, {{}, {}}, {kA, kB}), layoutOf({4, 4}, grid, {{kB, kA}, {}})}});
}

/// Reductions that take NCCL's collectives where it can, and both the wide and the narrow kernels.
std::vector<Exchange> reductions(ElementType type, Reduction kind) {
  std::vector<Exchange> bucket;
  TensorLayout partial = layoutOf({3, 48}, meshOf({3}), {{}, {}}, {kA});
  for (const TensorLayout &target :
       {layoutOf({3, 48}, meshOf({3}), {{}, {}}), layoutOf({3, 48}, meshOf({3}), {{kA}, {}}),
        layoutOf({3, 48}, meshOf({3}), {{}, {kA}}), layoutOf({3, 48}, meshOf({5}), {{}, {kA}})})
    bucket.push_back(typed({partial, target}, type, kind));
  return bucket;
}

TEST_P(Exchanges, ReduceEveryTypeInEveryWay) {
  for (Reduction kind : {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min}) {
    for (ElementType type : {F64, F32, F16, BF16, I64, I32, I8})
      check(reductions(type, kind));
    check(reductions(I1, kind), [](auto... at) { return smallInteger(at...) > 0 ? 1 : 0; });
  }
}

TEST_P(Exchanges, KeepNaNInMaximaAndMinima) {
  for (Reduction kind : {Reduction::Max, Reduction::Min})
    for (ElementType type : {F64, F32, F16, BF16})
      check(reductions(type, kind), [](int64_t index, int64_t addend) {
        return index % 5 == addend ? NAN : smallInteger(index, addend);
      });
}

TEST_P(Exchanges, WrapIntegers) {
  check(reductions(I8, Reduction::Sum), [](int64_t index, int64_t) { return 100 - index; });
}

TEST_P(Exchanges, AccumulateHalvesInF32) {
  // 256 + 1 rounds back to 256 in bf16, but 258 is exact.
  check(reductions(BF16, Reduction::Sum),
        [](int64_t index, int64_t addend) { return index % 3 == addend ? 256 : 1; });
}

TEST_P(Exchanges, AddInOneOrderForAllReplicas) {
  Mesh grid = meshOf({3, 2}, {0, 5, 1, 4, 2, 3});
  // In f32 the sum is 0 only if the first two addends meet first; so it is in the f64 oracle.
  check({{layoutOf({12}, grid, {{}}, {kA}), layoutOf({12}, grid, {{}})}},
        [](int64_t, int64_t addend) { return std::array{1.0, 0x1p60, -0x1p60}[addend]; });
}

TEST_P(Exchanges, CombineAddendsThatReplicasSendInSlices) {
  TensorLayout partial = layoutOf({48, 96}, meshOf({2, 3}), {{}, {}}, {kA});
  Exchange exchange = {partial, layoutOf({48, 96}, meshOf({}, {1}), {{}, {}})};
  ASSERT_GT(exchange.incoming(1).size(), 2U);
  check({exchange});
}

TEST_P(Exchanges, ShiftAndKeepTheRest) {
  Mesh line = meshOf({3});
  Shape from = {3, 3, 3, 3, 3, 3};
  Shape to = {2, 4, 2, 2, 2, 2};
  std::vector<std::vector<int>> dims = {{kA}, {}, {}, {}, {}, {}};
  // The second has more strides than one launch can walk.
  check({{layoutOf({9, 5}, line, {{kA}, {}}), layoutOf({12, 4}, line, {{kA}, {}}), {-2, 2}},
         {layoutOf(from, line, {{}, {}, {}, {}, {}, {}}, {kA}),
          layoutOf(to, meshOf({1}), dims),
          {1, -1, 1, 0, 1, 1}}});
}

TEST_P(Exchanges, AtRandom) {
  Generator generator;
  for (int round = 0; round < 12; ++round) {
    std::vector<Exchange> bucket;
    while (bucket.size() < 8) {
      Exchange exchange = generator.exchange(/*shifts=*/round % 3 == 0);
      bucket.push_back(typed(exchange, std::array{F64, F32, BF16, I8}[generator.pick(0, 3)]));
    }
    check(bucket);
  }
}

INSTANTIATE_TEST_SUITE_P(OwnGpus, Exchanges, testing::Values(std::vector<int>()));
INSTANTIATE_TEST_SUITE_P(OneGpu, Exchanges, testing::Values(std::vector{0}));
INSTANTIATE_TEST_SUITE_P(TwoToAGpu, Exchanges, testing::Values(std::vector{1, 1, 0, 0}));

} // namespace
} // namespace meshfuse::test
