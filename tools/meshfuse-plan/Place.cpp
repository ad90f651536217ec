// meshfuse-plan place: meshes and layouts for a graph of calls.

#include "Commands.h"
#include "SearchFlags.h"
#include "meshfuse/Planner/Placement.h"
#include "meshfuse/Support/File.h"
#include "meshfuse/Support/Text.h"

namespace meshfuse::planner {
namespace {

constexpr std::string_view kUsage =
    R"(usage: meshfuse-plan place CALLS.json --cluster NAME [options]

Gives each call of a graph its devices and its layout, for the least simulated time of an iteration
within each device's memory. docs/placement.md describes the file.

)";

constexpr std::string_view kOptions =
    R"(  --placement FILE      simulate this stored placement, and search nothing

Example:
  meshfuse-plan place examples/rlhf_7b.json --cluster dgx-a100 --devices 32 -o placement.json
)";

/// No placement is tried before the layouts are compiled, so at first there is nothing to show.
constexpr double kSilentSeconds = 2;

class PlaceCommand {
public:
  Tool describe() {
    return {"meshfuse-plan place",
            concat(kUsage, clusterFlags.help(), SearchFlags::help("placement"), kOptions),
            clusterFlags.addTo(searchFlags.addTo({textOption("--placement", stored)}, options)),
            [this](const auto &operands) { return settle(operands); }, [this] { return run(); }};
  }

private:
  Status settle(const std::vector<std::string> &operands) {
    if (operands.size() != 1)
      return Error("give one file of calls");
    path = operands[0];
    options.progress = [this](const PlaceProgress &now) {
      std::string tried =
          concat(countOf(now.tried, "placement"), " of ", countOf(now.layouts, "layout"));
      if (now.elapsedSeconds >= kSilentSeconds)
        searchFlags.showProgress(now.elapsedSeconds, tried, now.bestSeconds);
      return true;
    };
    MF_TRY(clusterFlags.settle());
    return checkOutputs({searchFlags.output}, {path, clusterFlags.cluster, clusterFlags.software});
  }

  Expected<bool> run() {
    MF_ASSIGN(CallGraph graph, CallGraph::load(path));
    if (!stored.empty()) {
      MF_ASSIGN(Placement placement, Placement::load(stored));
      MF_ASSIGN(graph, pinCalls(std::move(graph), placement));
    }
    MF_ASSIGN(Cluster cluster, Cluster::load(clusterFlags.cluster));
    MF_ASSIGN(Software software, Software::load(clusterFlags.software));
    MF_ASSIGN(PlaceResult result, place(graph, cluster, software, options));
    MF_TRY(print(searchFlags.printsJson ? result.toJson() : result.toText()));
    MF_ASSIGN(Placement best, result.best());
    if (!searchFlags.output.empty())
      MF_TRY(writeFile(searchFlags.output, best.toJson()));
    return true;
  }

  ClusterFlags clusterFlags;
  SearchFlags searchFlags;
  PlaceOptions options;
  std::string path;
  std::string stored;
};

} // namespace

int placeCommand(int argc, const char *const *argv) {
  PlaceCommand command;
  return runTool(command.describe(), argc, argv);
}

} // namespace meshfuse::planner
