// meshfuse-plan simulate: one model, under one plan, on one cluster.

#include "Commands.h"
#include "Flags.h"
#include "PlanFlags.h"

#include "meshfuse/Planner/Predict.h"
#include "meshfuse/Planner/Reports.h"
#include "meshfuse/Planner/Summary.h"
#include "meshfuse/Support/File.h"

namespace meshfuse::planner {
namespace {

constexpr std::string_view kUsage =
    R"(usage: meshfuse-plan simulate [PROGRAM.mlir | --gpt SIZES] --cluster NAME [options]

Simulates one step of the compiler's schedule, and prints its time, throughput, bubble and memory.

)";
constexpr std::string_view kEpilogue = R"(
  --summary             adds each parameter's shards, and each device's memory, FLOPs and traffic
  --json                prints JSON in place of text
  --trace FILE          writes a Chrome trace
  --html FILE           writes a report with the timeline, as one page
  --save-plan FILE      writes the plan, for meshfuse-compile --plan
  --no-shortcuts        replays every device and every micro-batch, which is slower
  --help                prints this

Exit status: 0 done, even if the model does not fit; 1 bad input; 2 wrong usage.

Examples:
  meshfuse-plan simulate --gpt layers=24,hidden=2048,heads=16,batch=64 --cluster dgx-a100 \
      --tensor 2 --data 2 --pipeline 2
  meshfuse-plan simulate --gpt layers=4,hidden=512,heads=8 --cluster dgx-a100 \
      --strategy layer-wise --devices 2 --summary
)";

class SimulateTool {
public:
  Tool describe() {
    std::vector<Option> options = {
        flagOption("--summary", summarizes), flagOption("--json", printsJson),
        textOption("--trace", tracePath),    textOption("--html", htmlPath),
        textOption("--save-plan", planPath), flagOption("--no-shortcuts", replaysAll)};
    return {"meshfuse-plan simulate",
            concat(kUsage, ModelFlags::help(), clusterFlags.help(), PlanFlags::help(), kEpilogue),
            modelFlags.addTo(clusterFlags.addTo(planFlags.addTo(options))),
            [this](const auto &operands) { return settle(operands); }, [this] { return run(); }};
  }

private:
  Status settle(const std::vector<std::string> &operands) {
    MF_TRY(modelFlags.settle(operands));
    MF_TRY(clusterFlags.settle());
    MF_TRY(planFlags.settle(modelFlags));
    if (!planPath.empty() && !planFlags.givesPlan())
      return Error("--save-plan needs a plan: give --strategy, --plan or a GPT's split");
    MF_TRY(checkOutputs({tracePath, htmlPath}, {planFlags.getPath()}));
    return checkOutputs({tracePath, htmlPath, planPath},
                        {modelFlags.path, clusterFlags.cluster, clusterFlags.software});
  }

  Expected<bool> run() {
    MF_ASSIGN(Cluster cluster, Cluster::load(clusterFlags.cluster));
    MF_ASSIGN(Software software, Software::load(clusterFlags.software));
    MF_ASSIGN(Model model, modelFlags.load());
    MF_ASSIGN(std::optional<Plan> plan, planFlags.makePlan(modelFlags, model));
    MF_ASSIGN(Workload workload, makeWorkload(model, plan, cluster.target, software));
    SimulationOptions options{
        .shortcuts = !replaysAll, .timeline = !htmlPath.empty(), .trace = !tracePath.empty()};
    MF_ASSIGN(Simulation simulation, simulate(workload, cluster, software, options));

    Subject subject{model.name, planFlags.describe(plan), cluster.name, software.name};
    if (plan && !planPath.empty())
      MF_TRY(writeFile(planPath, plan->toJson()));
    if (!tracePath.empty())
      MF_TRY(writeFile(tracePath, toChromeTrace(simulation.trace)));
    if (!htmlPath.empty())
      MF_TRY(writeFile(htmlPath, simulationAsHtml(simulation, subject)));
    MF_TRY(print(report(simulation, subject, workload)));
    return true;
  }

  std::string report(const Simulation &simulation, const Subject &subject,
                     const Workload &workload) const {
    if (!printsJson)
      return simulationAsText(simulation, subject) +
             (summarizes ? '\n' + summarize(workload).toText() : "");
    std::string json = simulationAsJson(simulation, subject);
    // The summary becomes the object's last member.
    if (summarizes)
      json.insert(json.rfind("\n}"), ",\n  \"summary\": " + summarize(workload).toJson());
    return json;
  }

  ModelFlags modelFlags;
  ClusterFlags clusterFlags;
  PlanFlags planFlags;
  std::string tracePath;
  std::string htmlPath;
  std::string planPath;
  bool summarizes = false;
  bool printsJson = false;
  bool replaysAll = false;
};

} // namespace

int simulateCommand(int argc, const char *const *argv) {
  SimulateTool tool;
  return runTool(tool.describe(), argc, argv);
}

} // namespace meshfuse::planner
