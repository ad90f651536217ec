// Generated products. The factors are small integers, so every order of summing is exact.

#include "Harness.h"

#include <bit>
#include <cmath>

namespace meshfuse::codegen::test {
namespace {

MF_FOR_EACH_ARCH(Products);

constexpr int64_t kPanel = 16;

struct Sizes {
  int64_t m, k, n;
};

/// Tiles, blocks and segments that are whole, and that are not.
constexpr Sizes kSizes[] = {{1, 40, 150}, {3, 7, 17},     {8, 64, 64},
                            {13, 33, 50}, {530, 21, 290}, {7, 2100, 35}};

std::vector<float> integers(int64_t count, double bound) {
  std::vector<float> values = noise<float>(count, -bound, bound);
  for (float &value : values)
    value = std::round(value);
  return values;
}

/// `left(i, p)` and `right(p, j)` give the factors' elements.
std::vector<double> multiply(Sizes sizes, auto left, auto right) {
  std::vector<double> result(sizes.m * sizes.n);
  for (int64_t i = 0; i < sizes.m; ++i)
    for (int64_t j = 0; j < sizes.n; ++j)
      for (int64_t p = 0; p < sizes.k; ++p)
        result[i * sizes.n + j] += static_cast<double>(left(i, p)) * right(p, j);
  return result;
}

NodeId sumOfProducts(Sketch &sketch, NodeId left, NodeId right) {
  return sketch.reduce(Reduction::Sum, sketch.op(Mul, {left, right}));
}

TEST_P(Products, TakeFactorsInEitherOrientation) {
  int orientation = 0;
  for (Sizes sizes : {Sizes{8, 64, 64},
                      {13, 33, 50},
                      {530, 21, 290},
                      {7, 2100, 35},
                      {70, 301, 99},
                      {70, 301, 99},
                      {4, 5, 8}}) {
    auto [m, k, n] = sizes;
    Affine left = orientation & 1 ? at({1, 0, m}) : at({k, 0, 1});
    Affine right = orientation & 2 ? at({0, k, 1}) : at({0, 1, n});
    SCOPED_TRACE(orientation++);
    Sketch sketch({outer(m), outer(n), inner(k)});
    NodeId x = sketch.load(F32, left);
    sketch.storePerRow(sumOfProducts(sketch, x, sketch.load(F32, right)), at({n, 1, 0}));
    std::vector<float> a = integers(m * k, 5), w = integers(k * n, 7), y(m * n);
    run(sketch, a, w, y);
    auto want = multiply(
        sizes, [&](int64_t i, int64_t p) { return a[i * left.strides[0] + p * left.strides[2]]; },
        [&](int64_t p, int64_t j) { return w[j * right.strides[1] + p * right.strides[2]]; });
    EXPECT_TRUE(isClose(y, want, 0));
  }
}

TEST_P(Products, ReadPanelsAndRunTheEpilogueOnceForEachElement) {
  for (Sizes sizes : kSizes) {
    auto [m, k, n] = sizes;
    SCOPED_TRACE(m);
    Sketch sketch({outer(m), outer(n), inner(k)});
    NodeId x = sketch.load(F32, at({k, 0, 1}));
    NodeId column = sketch.index(at({0, 1, 0}));
    NodeId panel = sketch.op(Div, {column, sketch.constant(I64, kPanel)});
    NodeId weight = sketch.load(F32, at({0, 1, kPanel}, 0, {{panel, (k - 1) * kPanel}}));
    NodeId sum = sumOfProducts(sketch, x, weight);
    sketch.storePerRow(sketch.op(Add, {sum, sketch.load(F32, at({0, 1, 0}))}), at({n, 1, 0}));
    sketch.kernel.stores[0].accumulate = true;

    int64_t padded = (n + kPanel - 1) / kPanel * kPanel;
    std::vector<float> a = integers(m * k, 5), w = integers(k * padded, 7), bias = integers(n, 9);
    std::vector<float> y(m * n, 1);
    auto weightAt = [&](int64_t p, int64_t j) -> float & {
      return w[(j / kPanel * k + p) * kPanel + j % kPanel];
    };
    for (int64_t j = n; j < padded; ++j)
      weightAt(0, j) = NAN;
    weightAt(k - 1, n - 1) = NAN;
    weightAt(1, 2) = INFINITY;
    run(sketch, a, w, bias, y);
    auto want = multiply(sizes, [&](int64_t i, int64_t p) { return a[i * k + p]; }, weightAt);
    for (int64_t element = 0; element < m * n; ++element)
      want[element] += bias[element % n] + 1;
    EXPECT_TRUE(isClose(y, want, 0)) << m;
  }
}

TEST_P(Products, DoNotTakeOverlappingWindowsForPanels) {
  constexpr int64_t m = 5, k = 8, windows = 3, hop = 4, n = windows * kPanel;
  Sketch sketch({outer(m), outer(windows), outer(kPanel), inner(k)});
  NodeId x = sketch.load(F32, at({k, 0, 0, 1}));
  NodeId signal = sketch.load(F32, at({0, hop, 1, kPanel}));
  sketch.storePerRow(sumOfProducts(sketch, x, signal), at({n, kPanel, 1, 0}));
  std::vector<float> a = integers(m * k, 5), w = integers(k * n, 7), y(m * n);
  run(sketch, a, w, y);
  auto want = multiply(
      {m, k, n}, [&](int64_t i, int64_t p) { return a[i * k + p]; },
      [&](int64_t p, int64_t j) { return w[p * kPanel + j / kPanel * hop + j % kPanel]; });
  EXPECT_TRUE(isClose(y, want, 0));
}

TEST_P(Products, WidenBatchesOfHalves) {
  constexpr int64_t batch = 3, m = 9, k = 300, n = 45;
  Sketch sketch({outer(batch), outer(m), outer(n), inner(k)});
  NodeId x = sketch.cast(sketch.load(BF16, at({m * k, k, 0, 1})), F32);
  NodeId weight = sketch.cast(sketch.load(BF16, at({n * k, 0, k, 1})), F32);
  sketch.storePerRow(sumOfProducts(sketch, x, weight), at({m * n, n, 1, 0}));
  std::vector<float> a = integers(batch * m * k, 5), w = integers(batch * n * k, 7);
  auto narrow = [](const std::vector<float> &values) {
    std::vector<uint16_t> halves;
    halves.reserve(values.size());
    for (float value : values)
      halves.push_back(std::bit_cast<uint32_t>(value) >> 16);
    return halves;
  };
  std::vector<uint16_t> narrowA = narrow(a), narrowW = narrow(w);
  std::vector<float> y(batch * m * n);
  run(sketch, narrowA, narrowW, y);
  std::vector<double> want;
  for (int64_t matrix = 0; matrix < batch; ++matrix) {
    auto part = multiply(
        {m, k, n}, [&](int64_t i, int64_t p) { return a[(matrix * m + i) * k + p]; },
        [&](int64_t p, int64_t j) { return w[(matrix * n + j) * k + p]; });
    want.insert(want.end(), part.begin(), part.end());
  }
  EXPECT_TRUE(isClose(y, want, 0));
  EXPECT_EQ(generated.launches.size(), 2);
}

// One F32 accumulator would stop growing at 2^24.
TEST_P(Products, MergeLongSumsInF64) {
  constexpr int64_t m = 4, k = 8 * 1024, n = 16;
  Sketch sketch({outer(m), outer(n), inner(k)});
  NodeId x = sketch.load(F32, at({k, 0, 1}));
  sketch.storePerRow(sumOfProducts(sketch, x, sketch.load(F32, at({0, 1, n}))), at({n, 1, 0}));
  std::vector<float> a(m * k, 0x1p-10), w(k * n, 1), y(m * n);
  for (int64_t i = 0; i < m; ++i)
    a[i * k] = 0x1p24;
  run(sketch, a, w, y);
  EXPECT_TRUE(isClose(y, std::vector<double>(m * n, 0x1p24 + 8), 0));
}

} // namespace
} // namespace meshfuse::codegen::test
