#include "meshfuse/Executable/Flatten.h"

#include "Sample.h"

#include <gtest/gtest.h>

namespace meshfuse::test {
namespace {

/// "name@position" for each step.
std::string orderOf(const FlatProgram &flat) {
  std::string text;
  for (const FlatStep &step : flat.steps)
    text += concat(text.empty() ? "" : " ", step.step->name, "@", step.position);
  return text;
}

TEST(Flatten, ExpandsCallsAndResolvesBuffers) {
  Executable executable = sample();
  FlatProgram flat = *flatten(executable, kMain, 2);
  ASSERT_EQ(orderOf(flat), "first@1 second@2 gather@3 first@5 second@6 wait@7 log@8");
  EXPECT_EQ(flat.arenaBytes, 768);

  const auto &compute = std::get<FlatCompute>(flat.steps[4].action);
  EXPECT_EQ(compute.kernel, 1U);
  EXPECT_EQ(compute.buffers,
            (std::vector<MemoryRange>{{MemoryRange::kArena, 512, 12}, {kState, 0, 12}}));
  EXPECT_EQ(compute.origins, std::vector<int64_t>{7});
  EXPECT_EQ(std::get<FlatStart>(flat.steps[2].action).wait, 5U);
  EXPECT_EQ(std::get<FlatWait>(flat.steps[5].action).start, 2U);
}

TEST(Flatten, KeepsPositionsWhenADeviceSkipsSteps) {
  Executable executable = sample();
  FlatProgram flat = *flatten(executable, kMain, 3);
  ASSERT_EQ(orderOf(flat), "gather@3 wait@7");
  EXPECT_EQ(std::get<FlatStart>(flat.steps[0].action).items[0].target,
            (MemoryRange{kResult, 0, 40}));
}

TEST(Flatten, LeavesOutCommunicationsOfOtherMeshes) {
  Executable executable = sample();
  TensorLayout vector = executable.exchanges[0].source;
  executable.exchanges.push_back({vector, vector});
  auto &items = std::get<StartStep>(executable.programs[kMain].steps[kStart].action).items;
  items.insert(items.begin(), {1, kX, kState});
  FlatProgram flat = *flatten(executable, kMain, 3);
  const auto &start = std::get<FlatStart>(flat.steps[0].action);
  ASSERT_EQ(start.items.size(), 1U);
  EXPECT_EQ(start.items[0].index, 1U);

  items.pop_back();
  EXPECT_EQ(orderOf(*flatten(executable, kMain, 3)), "");
  EXPECT_EQ(messageOf(flatten(executable, kMain, 4)), "the executable does not use device 4");
}

TEST(Flatten, FollowsCallsToAnyDepth) {
  Executable executable = sample();
  Buffer scratch = {Buffer::Space::Scratch, 0, {0, 0, 0}, {768, 768, 0}};
  for (uint32_t callee = kMain; callee < 50000; ++callee)
    executable.programs.push_back(
        {"outer", 0, {scratch}, scratch.bytes, {{"call", "", CallStep{callee, {}, 0}}}});
  EXPECT_EQ(orderOf(*flatten(executable, 50000, 3)), "gather@50001 wait@50005");
}

} // namespace
} // namespace meshfuse::test
