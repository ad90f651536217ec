// The reports of a simulation that is made up, so that each figure can be worked out on paper.

#include "meshfuse/Planner/Reports.h"

#include "llvm/Support/JSON.h"

#include <gmock/gmock.h>

namespace meshfuse::planner {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// Three devices of one stage. The last lacks 1 KiB.
Simulation makeSimulation() {
  TimeShares shares{.forward = 0.5, .backward = 1, .communication = 0.1, .idle = 0.4};
  Simulation simulation{.stepSeconds = 2, .bubbleFraction = 0.2, .examples = 10};
  simulation.stages.push_back({0, {0, 1, 2}, shares, 3072});
  for (DeviceId device : {0, 1, 2})
    simulation.groups.push_back({.devices = {device},
                                 .stages = {0},
                                 .seconds = shares,
                                 .flops = 4e12,
                                 .memory = {.weights = 1024, .scratch = 2048},
                                 .capacityBytes = device == 2 ? 2048 : 4096,
                                 .tasks = {{{}, 0, 0.5}},
                                 .memoryOverTime = {{0, 1024}, {1, 3072}}});
  simulation.peakBytes = 3072;
  simulation.fits = false;
  return simulation;
}

TEST(Reports, TextGivesTheFiguresAndTheVerdict) {
  std::string text = simulationAsText(makeSimulation(), {.model = "m"});
  EXPECT_THAT(text, ContainsRegex("simulated step +2.00 s"));
  EXPECT_THAT(text, HasSubstr("5.0 examples/s, 2.00 TFLOP/s a device"));
  EXPECT_THAT(text, HasSubstr("DOES NOT FIT: 3.00 KiB of 2.00 KiB on device 2"));
  EXPECT_THAT(text, HasSubstr("75.0%"));
  EXPECT_THAT(text, ContainsRegex("\n  0-1 .* yes\n  2 .* no\n"));
}

TEST(Reports, JsonIsValidWhateverTheNames) {
  llvm::Expected<llvm::json::Value> parsed =
      llvm::json::parse(simulationAsJson(makeSimulation(), {.model = "a\"\n\xFF"}));
  ASSERT_TRUE(static_cast<bool>(parsed));
  const llvm::json::Object &report = *parsed->getAsObject();
  EXPECT_EQ(report.getString("model"), "a\"\n\uFFFD");
  EXPECT_EQ(report.getNumber("examples_per_second"), 5);
  EXPECT_EQ(report.getBoolean("fits"), false);
  EXPECT_EQ((*report.getArray("stages"))[0].getAsObject()->getNumber("utilization"), 0.75);
}

TEST(Reports, NamesInThePageStayText) {
  std::string name = "</title><script>alert(1)</script>&\"";
  std::string page = simulationAsHtml(makeSimulation(), {name, name, name, name});
  EXPECT_THAT(page, HasSubstr("&lt;script&gt;alert(1)&lt;/script&gt;&amp;&quot;"));
  for (const char *outside : {"<script", "http:", "https:", "src=", "href="})
    EXPECT_THAT(page, Not(HasSubstr(outside)));
  for (const char *chart : {"timeline", "utilisation", "memory"})
    EXPECT_THAT(page, HasSubstr(concat("aria-label=\"", chart, '"')));
}

TEST(Reports, ThePageSaysWhyItHasNoTimeline) {
  Simulation simulation = makeSimulation();
  for (DeviceGroup &group : simulation.groups)
    group.tasks.clear();
  EXPECT_THAT(simulationAsHtml(simulation, {}), HasSubstr("has no stages"));
  for (DeviceGroup &group : simulation.groups)
    group.memoryOverTime.clear();
  EXPECT_THAT(simulationAsHtml(simulation, {}), HasSubstr("kept no timeline"));
}

TEST(Reports, AStepWithoutWorkDividesByNothing) {
  for (auto write : {simulationAsText, simulationAsJson, simulationAsHtml})
    EXPECT_THAT(write({}, {}), Not(ContainsRegex("[^a-z](nan|null|INF|inf)")));
}

} // namespace
} // namespace meshfuse::planner
