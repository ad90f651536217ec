// Boxes, meshes and shardings.

#include "Layouts.h"

#include <gtest/gtest.h>

namespace meshfuse::test {
namespace {

TEST(Box, IntersectsAndShifts) {
  Box box = {{{3, 6}, {0, 6}}};
  EXPECT_EQ(box.shape(), (Shape{3, 6}));
  EXPECT_EQ(box.intersect({{{5, 9}, {2, 4}}}), (Box{{{5, 6}, {2, 4}}}));
  EXPECT_EQ(box.intersect({{{7, 9}, {8, 9}}}).volume(), 0);
  EXPECT_EQ(box.shifted(Shape{-3, 1}), (Box{{{0, 3}, {1, 7}}}));
  EXPECT_EQ(box.shifted({}), box);
  EXPECT_EQ(Box().volume(), 1);
  EXPECT_EQ(rowMajorStrides(Shape{2, 3, 4}), (Shape{12, 4, 1}));
}

TEST(Mesh, NumbersPositionsInRowMajorOrder) {
  Mesh mesh = meshOf({2, 3}, {5, 4, 9, 3, 0, 1});
  EXPECT_EQ(mesh.positionOf(0), 4);
  EXPECT_EQ(mesh.positionOf(3), 3);
  EXPECT_EQ(mesh.positionOf(2), std::nullopt);
  EXPECT_EQ(mesh.positionOf(-1), std::nullopt);
  EXPECT_EQ(mesh.coordinate(5, 0), 1);
  EXPECT_EQ(mesh.coordinate(5, 1), 2);
  EXPECT_EQ(mesh.findAxis("b"), 1);
  EXPECT_EQ(mesh.findAxis("z"), std::nullopt);
}

TEST(Mesh, DeviceOrderIsPartOfItsIdentity) {
  EXPECT_TRUE(meshOf({2}) == meshOf({2}, {0, 1}));
  EXPECT_FALSE(meshOf({2}) == meshOf({2}, {1, 0}));
  EXPECT_TRUE(Mesh() == meshOf({}));
}

TEST(Mesh, NamesTheFault) {
  EXPECT_EQ(messageOf(Mesh::create({{"x", 0}})),
            "axis \"x\" has size 0; a size must be at least 1");
  EXPECT_EQ(messageOf(Mesh::create({{"x", 2}, {"x", 2}})), "axis \"x\" is declared twice");
  EXPECT_EQ(messageOf(Mesh::create({{"x", INT64_MAX}, {"y", 2}})),
            "a mesh can hold at most 1048576 devices");
  EXPECT_EQ(messageOf(Mesh::create({{"x", 3}}, {0, 1})),
            "the axes make 3 places, but 2 devices are listed");
  EXPECT_EQ(messageOf(Mesh::create({{"x", 2}}, {1, 1})), "device 1 is listed twice");
  EXPECT_EQ(messageOf(Mesh::create({{"x", 2}}, {0, -1})), "device -1 is outside 0 to 1048575");
}

/// Where each position's shard ends.
Shape endsOf(const Split &split, int64_t size, const Mesh &mesh) {
  Shape ends;
  for (int64_t position = 0; position < mesh.size(); ++position)
    ends.push_back(split.interval(size, mesh, position).end);
  return ends;
}

TEST(Split, GivesTheFirstShardsOneMore) {
  EXPECT_EQ(endsOf({{0}}, 10, meshOf({4})), (Shape{3, 6, 8, 10}));
  EXPECT_EQ(endsOf({{0}}, 1, meshOf({3})), (Shape{1, 1, 1}));
  EXPECT_EQ(endsOf({{0, 1}}, 10, meshOf({2, 2})), (Shape{3, 5, 8, 10}));
  EXPECT_EQ(endsOf({{1, 0}}, 10, meshOf({2, 2})), (Shape{3, 8, 5, 10}));
  EXPECT_EQ(endsOf({{0}, 64}, 768, meshOf({5})), (Shape{192, 384, 512, 640, 768}));
}

TEST(Split, MatchesOnlyWhatCutsAlike) {
  Mesh mesh = meshOf({2, 1, 3});
  std::vector<Split> splits;
  for (const std::vector<int> &axes : {std::vector<int>{}, {0}, {1, 0}, {2}, {0, 2}, {2, 0}})
    for (int64_t unit : {1, 2, 4})
      splits.push_back({axes, unit});
  for (int64_t size : {4, 12, 20, 24})
    for (const Split &first : splits)
      for (const Split &second : splits)
        EXPECT_TRUE(!first.matches(second, size, mesh) ||
                    endsOf(first, size, mesh) == endsOf(second, size, mesh));
  EXPECT_TRUE((Split{{1, 0}, 4}.matches({{0}, 2}, 24, mesh)));
}

TEST(Sharding, PlacesShardsByDeviceOrder) {
  TensorLayout layout = layoutOf({5, 2}, meshOf({2}, {1, 0}), {{0}, {}});
  EXPECT_EQ(layout.boxOn(1), (Box{{{0, 3}, {0, 2}}}));
  EXPECT_EQ(layout.bytesOn(0), 2 * 2 * 4);
  EXPECT_EQ(layout.boxOn(2), std::nullopt);
  EXPECT_EQ(layout.bytesOn(2), 0);
}

TEST(Sharding, PrintsAndListsItsReplicas) {
  Sharding sharding = {meshOf({2, 2, 2, 2}), {{{2, 0}, 8}, {}}, {3}, Reduction::Max};
  EXPECT_EQ(toString(sharding), R"([{"c", "a"} unit 8, {}], partial = max{"d"})");
  EXPECT_EQ(sharding.replicaAxes(), std::vector<int>{1});
}

TEST(Sharding, NamesTheFault) {
  auto fault = [](std::vector<Split> dims, const Shape &shape, std::vector<int> partial = {}) {
    return messageOf(Sharding{meshOf({2}), std::move(dims), std::move(partial)}.verify(shape));
  };
  EXPECT_EQ(fault({{}}, {4, 4}), "the sharding has 1 dimensions, but the tensor has 2");
  EXPECT_EQ(fault({{{0}, 3}}, {4}), "unit 3 does not divide dimension 0 of size 4");
  EXPECT_EQ(fault({{{1}}}, {4}), "axis 1 is not among the mesh's 1 axes");
  EXPECT_EQ(fault({{{0}}}, {4}, {0}), "axis \"a\" is used twice");
  EXPECT_EQ(fault({{}}, {-1}), "shape [-1] has a negative size");
  EXPECT_EQ(fault({{}, {}}, {1 << 30, 1 << 30}),
            "shape [1073741824, 1073741824] is above the limit of 2^48 elements");
}

} // namespace
} // namespace meshfuse::test
