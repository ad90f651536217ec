// meshfuse-plan search: the fastest plans that fit in memory.

#include "Commands.h"
#include "PlanFlags.h"
#include "SearchFlags.h"

#include "meshfuse/Planner/Search.h"
#include "meshfuse/Support/File.h"
#include "meshfuse/Support/Text.h"

#include <ranges>

namespace meshfuse::planner {
namespace {

constexpr std::string_view kUsage = R"(usage: meshfuse-plan search PROGRAM --cluster NAME [options]

Finds the plans with the least simulated time that fit in each device's memory. It keeps what the
program says about its layout. If nothing fits, it says how much memory would.
The file that -o writes is for meshfuse-compile --plan.

)";

constexpr std::string_view kOptions = R"(
These pin a choice:
  --mesh AXES           the mesh of each stage, as in dp=2,tp=4
  --stages N
  --microbatches N
  --schedule NAME       gpipe, 1f1b, interleaved, zb-h1 or forward
  --recompute WHAT      none, calls, or stages as in 0,1
  --zero LEVEL          0 to 3
  --shard PATTERN=AXES  as in '*.up=[_,tp]' or 'x=[dp+tp,_]'; may be repeated

Exit status: 0 done; 1 bad input, or nothing fits; 2 wrong usage.

Example:
  meshfuse-plan search --gpt layers=24,hidden=2048,heads=16,batch=64 --cluster dgx-a100 --devices 8
)";

constexpr int64_t kMostCount = SearchFlags::kMostCount;

Status pinMesh(std::string_view text, SearchPins &pins) {
  Mesh mesh;
  MF_TRY(parsedOption("", mesh, parseMesh).set(text));
  pins.mesh = mesh.axes();
  return {};
}

Status pinRecompute(std::string_view text, SearchPins &pins) {
  pins.recompute.emplace();
  pins.recomputeCalls = false;
  for (auto piece : std::views::split(text, ',')) {
    std::string_view part(piece.begin(), piece.end());
    if (part == "calls")
      pins.recomputeCalls = true;
    else if (text != "none" &&
             !parseNumber<int64_t>(part, 0, kMostCount, pins.recompute->emplace_back()).ok())
      return Error("takes none, calls, or stages as in 0,1, not \"", text, '"');
  }
  return {};
}

Status pinSharding(std::string_view text, SearchPins &pins) {
  Expected<CustomRule> rule = CustomRule::parse(text);
  const AxisNames *dims = rule.ok() ? std::get_if<AxisNames>(&rule->layout) : nullptr;
  if (!dims)
    return Error("takes a pattern and axes, as in '*.up=[_,tp]', not \"", text, '"');
  pins.shardings.emplace_back(rule->pattern, *dims);
  return {};
}

std::vector<Option> listPinOptions(SearchPins &pins) {
  auto parsed = [&](std::string_view name, auto parse) -> Option {
    return {name, Option::Takes::Value, [&pins, parse](auto text) { return parse(text, pins); }};
  };
  auto count = [](std::string_view name, int64_t least, int64_t most, auto &pin) -> Option {
    return {name, Option::Takes::Value,
            [=, &pin](auto text) { return parseNumber(text, least, most, pin.emplace()); }};
  };
  auto pinSchedule = [](std::string_view text, SearchPins &pinned) {
    pinned.schedule = text;
    return Status();
  };
  return {parsed("--mesh", pinMesh),
          count("--stages", 1, kMostCount, pins.stages),
          count("--microbatches", 1, kMostCount, pins.microbatches),
          parsed("--schedule", pinSchedule),
          parsed("--recompute", pinRecompute),
          count("--zero", 0, 3, pins.zero),
          parsed("--shard", pinSharding)};
}

} // namespace

int searchCommand(int argc, const char *const *argv) {
  ModelFlags modelFlags;
  ClusterFlags clusterFlags;
  SearchFlags searchFlags;
  SearchOptions options;
  options.progress = [&](const SearchProgress &now) {
    searchFlags.showProgress(now.elapsedSeconds, countOf(now.tried, "plan"), now.bestStepSeconds,
                             now.bestPlan);
    return true;
  };

  auto settle = [&](const std::vector<std::string> &operands) -> Status {
    MF_TRY(modelFlags.settle(operands));
    MF_TRY(clusterFlags.settle());
    return checkOutputs({searchFlags.output},
                        {modelFlags.path, clusterFlags.cluster, clusterFlags.software});
  };
  auto run = [&]() -> Expected<bool> {
    MF_ASSIGN(Cluster cluster, Cluster::load(clusterFlags.cluster));
    MF_ASSIGN(Software software, Software::load(clusterFlags.software));
    MF_ASSIGN(Model model, modelFlags.load());
    MF_ASSIGN(SearchResult result, search(model, cluster, software, options));
    Subject subject = {model.name, "", cluster.name, software.name};
    MF_TRY(print(searchFlags.printsJson ? searchAsJson(result, subject)
                                        : searchAsText(result, subject)));
    MF_ASSIGN(RankedPlan best, result.best());
    if (!searchFlags.output.empty())
      MF_TRY(writeFile(searchFlags.output, best.plan.toJson()));
    return true;
  };
  std::vector<Option> flags = searchFlags.addTo(listPinOptions(options.pins), options);
  return runTool(
      {"meshfuse-plan search",
       concat(kUsage, ModelFlags::help(), clusterFlags.help(), SearchFlags::help("plan"), kOptions),
       modelFlags.addTo(clusterFlags.addTo(flags)), settle, run},
      argc, argv);
}

} // namespace meshfuse::planner
