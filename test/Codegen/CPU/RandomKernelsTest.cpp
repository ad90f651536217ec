// Random integer kernels, which mix shapes, layouts, masks and passes as no one would by hand. Each
// node's value at every point is worked out as the node is added, with wrapping arithmetic.

#include "Harness.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace meshfuse::codegen::test {
namespace {

constexpr int kKernelCount = 25;

class RandomKernel {
public:
  explicit RandomKernel(int seed) : random(seed) {
    for (int count = 1 + pick(4); count > 0; --count) {
      int64_t extent = std::array{2, 3, 4, 7, 8, 16, 21, 33, 64, 131, 260, 4500}[pick(12)];
      if (points * extent > 30000)
        continue;
      sketch.kernel.dims.push_back({extent, pick(2) == 0});
      points *= extent;
    }
    NodeId value = load();
    NodeId perRow = kNoNode;
    bool hasRows = std::ranges::any_of(sketch.kernel.dims, &LoopDim::inner);
    for (int steps = 1 + pick(5); steps > 0; --steps) {
      value = combine(value, pick(4) == 0 ? index() : load());
      if (hasRows && pick(2) == 0) {
        perRow = sum(value);
        value = combine(value, perRow);
      }
    }
    if (perRow != kNoNode)
      store(perRow, false);
    if (perRow == kNoNode || pick(2) == 0)
      store(value, true);
  }

  Sketch sketch{{}};
  std::vector<std::vector<int32_t>> buffers;
  std::vector<std::vector<int32_t>> expected;

private:
  int pick(int count) { return static_cast<int>(random() % count); }

  int64_t evaluate(const Affine &address, int64_t point) const {
    int64_t offset = address.constant;
    for (size_t dim = 0; dim < address.strides.size(); ++dim) {
      offset += address.strides[dim] * (point % sketch.kernel.dims[dim].extent);
      point /= sketch.kernel.dims[dim].extent;
    }
    return offset;
  }

  /// A dense layout of the dimensions that `includes` keeps, in a random order.
  Affine layout(const std::function<bool(const LoopDim &)> &includes) {
    std::vector<size_t> order(sketch.kernel.dims.size());
    std::iota(order.begin(), order.end(), 0);
    if (pick(2) == 0)
      std::ranges::shuffle(order, random);
    Affine address = at(std::vector<int64_t>(order.size()));
    int64_t stride = 1;
    for (size_t dim : order)
      if (includes(sketch.kernel.dims[dim]))
        address.strides[dim] = std::exchange(stride, stride * sketch.kernel.dims[dim].extent);
    return address;
  }
  Affine anyLayout() {
    return layout([&](const LoopDim &) { return pick(4) != 0; });
  }
  Affine rowLayout() {
    return layout([](const LoopDim &dim) { return !dim.inner; });
  }

  NodeId define(NodeId id, const std::function<int64_t(int64_t)> &valueAt) {
    values.resize(id + 1);
    for (int64_t point = 0; point < points; ++point)
      values[id].push_back(static_cast<int32_t>(valueAt(point)));
    return id;
  }

  NodeId index() {
    Affine address = anyLayout();
    return define(sketch.cast(sketch.index(address), I32),
                  [&](int64_t point) { return evaluate(address, point); });
  }

  /// Some loads begin before their buffers, under a mask.
  NodeId load() {
    Affine address = anyLayout();
    std::vector<NodeId> mask;
    if (pick(4) == 0) {
      address.constant = -evaluate(address, points - 1) / 3;
      mask = {sketch.op(Le, {sketch.constant(I64, 0), sketch.index(address)})};
    }
    auto &data = buffers.emplace_back(noise<int32_t>(evaluate(address, points - 1) + 1, -1e9, 1e9));
    expected.push_back(data);
    return define(sketch.load(I32, address, mask), [&](int64_t point) {
      return evaluate(address, point) < 0 ? 0 : data[evaluate(address, point)];
    });
  }

  NodeId combine(NodeId lhs, NodeId rhs) {
    int choice = pick(4);
    // The division is dear enough for the row cache.
    NodeId id = choice == 0 ? sketch.op(Div, {sketch.op(Xor, {lhs, rhs}), sketch.constant(I32, 3)})
                            : sketch.op(choice == 1 ? Sub : Mul, {lhs, rhs});
    return define(id, [&](int64_t point) {
      int64_t x = values[lhs][point], y = values[rhs][point];
      return choice == 0 ? (x ^ y) / 3 : choice == 1 ? x - y : x * y;
    });
  }

  NodeId sum(NodeId value) {
    Affine row = rowLayout();
    std::vector<int64_t> totals(points);
    for (int64_t point = 0; point < points; ++point)
      totals[evaluate(row, point)] += values[value][point];
    return define(sketch.reduce(Reduction::Sum, value),
                  [&](int64_t point) { return totals[evaluate(row, point)]; });
  }

  void store(NodeId value, bool perElement) {
    Affine address = perElement ? layout([](const LoopDim &) { return true; }) : rowLayout();
    sketch.store(value, address).perElement = perElement;
    expected.push_back(buffers.emplace_back(evaluate(address, points - 1) + 1));
    for (int64_t point = 0; point < points; ++point)
      expected.back()[evaluate(address, point)] = values[value][point];
  }

  std::mt19937 random;
  int64_t points = 1;
  std::vector<std::vector<int32_t>> values;
};

MF_FOR_EACH_ARCH(RandomKernels);

TEST_P(RandomKernels, MatchTheirDefinitions) {
  int first = GetParam().empty() ? 0 : kKernelCount;
  for (int seed = first; seed < first + kKernelCount; ++seed) {
    RandomKernel random(seed);
    std::vector<Bytes> bytes;
    for (std::vector<int32_t> &buffer : random.buffers)
      bytes.push_back(std::as_writable_bytes(std::span(buffer)));
    runOnBytes(random.sketch.kernel, bytes);
    EXPECT_TRUE(random.buffers == random.expected) << "seed " << seed;
  }
}

} // namespace
} // namespace meshfuse::codegen::test
