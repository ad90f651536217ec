// A summary's totals, at sizes that no test could compile. test_strategies.py checks the others.

#include "meshfuse/Planner/Summary.h"

#include "PaperWorkloads.h"

#include <gtest/gtest.h>

namespace meshfuse::planner {
namespace {

using namespace paper;

/// Two devices send each other 1,000 bytes, 2^depth times.
PlanSummary summarizeNest(int depth) {
  Builder builder({{0, 1}});
  uint32_t callee = builder.function("leaf");
  builder.exchange(makeSend(0, 1, 1000));
  builder.exchange(makeSend(1, 0, 1000));
  for (int level = 0; level < depth; ++level, ++callee) {
    builder.function(concat("level", level));
    builder.call(callee);
    builder.call(callee);
  }
  return summarize(builder.workload);
}

TEST(Summary, TotalsStopAtTheLargestCount) {
  EXPECT_EQ(summarizeNest(52).communicatedBytes, int64_t{2000} << 52);
  EXPECT_EQ(summarizeNest(53).devices.at(0).receivedBytes, int64_t{1000} << 53);
  EXPECT_EQ(summarizeNest(53).communicatedBytes, INT64_MAX);
  for (int depth : {54, 70})
    EXPECT_EQ(summarizeNest(depth).devices.at(0).receivedBytes, INT64_MAX);
}

} // namespace
} // namespace meshfuse::planner
