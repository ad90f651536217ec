// Every pair of layouts of a matrix on a 2x2x2 mesh, compiled alone: each device must receive
// exactly the elements that it lacks, within twice the memory of its two shards.

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Executable/Report.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace meshfuse {
namespace {

constexpr int64_t kElementBytes = 4;

/// The letters of the axes that split the rows, and the columns.
using Layout = std::array<std::string, 2>;

std::vector<Layout> listLayouts() {
  std::vector<Layout> layouts;
  for (std::string axes : {"", "a", "b", "c", "ab", "ac", "bc", "abc"}) {
    do {
      for (size_t cut = 0; cut <= axes.size(); ++cut)
        layouts.push_back({axes.substr(0, cut), axes.substr(cut)});
    } while (std::ranges::next_permutation(axes).found);
  }
  return layouts;
}

std::string spell(const Layout &layout, const Shape &shape) {
  std::array<std::string, 2> dims;
  for (size_t dim : {0, 1})
    for (char axis : layout[dim])
      dims[dim] += concat(dims[dim].empty() ? "\"" : ", \"", axis, "\"");
  return concat("tensor<", shape[0], "x", shape[1], "xf32, #mf.sharding<@cube, [{", dims[0], "}, {",
                dims[1], "}]>>");
}

/// From the rule for splits alone: each axis halves a range, and the first half is the longer.
bool holds(DeviceId device, const std::string &axes, int64_t size, int64_t index) {
  for (char axis : axes) {
    int64_t half = (size + 1) / 2;
    bool isSecond = index >= half;
    if (isSecond != ((device >> ('c' - axis) & 1) != 0))
      return false;
    index -= isSecond ? half : 0;
    size = isSecond ? size - half : half;
  }
  return true;
}

void checkPair(const Layout &source, const Layout &target, const Shape &shape) {
  std::string from = spell(source, shape);
  std::string to = spell(target, shape);
  std::string program = concat(
      "mf.mesh @cube = <[\"a\"=2, \"b\"=2, \"c\"=2]>\n", "func.func @main(%x: ", from, ") -> ", to,
      " {\n", "  %y = mf.reshard %x : ", from, " to ", to, "\n", "  return %y : ", to, "\n}\n");
  SCOPED_TRACE(program);
  // NCCL sends dense messages, so this target's report includes the memory for packing them.
  Expected<Executable> executable = compileSource(program, "pair.mlir", {.target = Target::CUDA});
  ASSERT_TRUE(executable.ok()) << executable.error().message();
  Report report = makeReport(*executable);
  ASSERT_EQ(report.devices.size(), 8U);

  for (const DeviceReport &device : report.devices) {
    int64_t lacking = 0;
    int64_t shards = 0;
    for (int64_t element = 0; element < elementCount(shape); ++element) {
      auto isIn = [&](const Layout &layout) {
        return holds(device.device, layout[0], shape[0], element / shape[1]) &&
               holds(device.device, layout[1], shape[1], element % shape[1]);
      };
      lacking += isIn(target) && !isIn(source) ? kElementBytes : 0;
      shards += (isIn(source) ? kElementBytes : 0) + (isIn(target) ? kElementBytes : 0);
    }
    EXPECT_EQ(device.receivedBytes, lacking) << "device " << device.device;
    EXPECT_LE(device.memory.peak(), 2 * shards) << "device " << device.device;
  }
}

void checkAllPairs(const Shape &shape) {
  std::vector<Layout> layouts = listLayouts();
  ASSERT_EQ(layouts.size() * (layouts.size() - 1), 2352U);
  for (const Layout &source : layouts)
    for (const Layout &target : layouts)
      if (source != target && !::testing::Test::HasFailure())
        checkPair(source, target, shape);
}

TEST(ReshardBounds, EvenMatrix) { checkAllPairs({16, 24}); }

// Seven columns over eight devices leave one shard empty.
TEST(ReshardBounds, UnevenMatrix) { checkAllPairs({13, 7}); }

} // namespace
} // namespace meshfuse
