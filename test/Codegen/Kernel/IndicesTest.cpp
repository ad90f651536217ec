// The laws of index arithmetic, checked by evaluating it at every point.

#include "Graph.h"

#include <gtest/gtest.h>

#include <random>

namespace meshfuse::codegen {
namespace {

using Point = std::array<int64_t, 2>;

int64_t evaluate(const Graph &graph, NodeId id, Point point);

int64_t evaluate(const Graph &graph, const Affine &affine, Point point) {
  int64_t value = affine.constant;
  for (size_t dim = 0; dim < affine.strides.size(); ++dim)
    value += affine.strides[dim] * point[dim];
  for (auto [node, coefficient] : affine.terms)
    value += coefficient * evaluate(graph, node, point);
  return value;
}

int64_t evaluate(const Graph &graph, NodeId id, Point point) {
  const Node &node = graph.nodes()[id];
  if (node.operands.empty())
    return node.opcode == Opcode::Constant ? node.bits : evaluate(graph, node.address, point);
  int64_t lhs = evaluate(graph, node.operands[0], point);
  int64_t rhs = evaluate(graph, node.operands[1], point);
  if (node.opcode == Opcode::Div || node.opcode == Opcode::And)
    return node.opcode == Opcode::Div ? lhs / rhs : lhs & rhs;
  return lhs < rhs || (lhs == rhs && node.opcode == Opcode::Le) ? 1 : 0;
}

TEST(Indices, DivideAndTestRangesLikeIntegers) {
  std::mt19937 random(1);
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Point extents = {between(1, 6), between(1, 6)};
    Graph graph({{extents[0]}, {extents[1]}});
    Affine dividend = graph.variable(0) * between(-4, 12) + Affine{between(-8, 20)};
    dividend = dividend + graph.variable(1) * between(-2, 3);
    int64_t divisor = between(1, 8);
    auto [quotient, remainder] = graph.divide(dividend, divisor);
    NodeId isInside = graph.isInside(quotient, 3);
    NodeId isDividendInside = graph.isInside(dividend, divisor);
    ASSERT_EQ(quotient * divisor + remainder, dividend);
    for (int64_t count = 0; count < extents[0] * extents[1]; ++count) {
      Point point = {count / extents[1], count % extents[1]};
      int64_t value = evaluate(graph, dividend, point);
      ASSERT_EQ(evaluate(graph, isDividendInside, point), value >= 0 && value < divisor);
      if (value < 0)
        continue;
      ASSERT_EQ(evaluate(graph, quotient, point), value / divisor) << "trial " << trial;
      ASSERT_EQ(evaluate(graph, isInside, point), value / divisor < 3) << "trial " << trial;
    }
  }
}

TEST(Indices, OpenOnlyWhatCannotWrapIntoRange) {
  Graph graph({{8}});
  NodeId loaded = graph.load(0, ElementType::I32, {}, graph.boolean(true));
  NodeId position = graph.cast(graph.valueOf(graph.variable(0)), ElementType::I32);
  Affine shifted = graph.asIndex(graph.binary(Opcode::Add, loaded, position), 100);
  EXPECT_EQ(shifted, graph.term(graph.cast(loaded, ElementType::I64)) + graph.variable(0));

  // 4 * (2^30 + 1) wraps to 4.
  NodeId scaled = graph.binary(Opcode::Mul, loaded, graph.constant(ElementType::I32, 4));
  Affine closed = graph.asIndex(scaled, 100);
  EXPECT_EQ(closed, graph.term(graph.cast(scaled, ElementType::I64)));
}

} // namespace
} // namespace meshfuse::codegen
