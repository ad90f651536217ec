// meshfuse-plan validate: predictions beside measured runs.

#include "meshfuse/Planner/Validate.h"

#include "Commands.h"
#include "Flags.h"
#include "meshfuse/Support/File.h"

#include <iostream>

namespace meshfuse::planner {
namespace {

constexpr std::string_view kUsage =
    R"(usage: meshfuse-plan validate RUNS.csv --cluster NAME [options]

Compiles and simulates each measured training step of a GPT, and compares the times. The file has
the columns global batch, micro batch, hidden size, attention heads, # layers, sequence length,
tensor parallelism, data parallelism, pipeline parallelism and iteration time (ms).

)";

constexpr std::string_view kOptions =
    R"(  --fit FILE            first fit the profile's constants to the runs, and write it to FILE
  --threads N           (default: one for each core)
  --json                print JSON in place of a table

Example:
  meshfuse-plan validate examples/runs.csv --cluster dgx-a100
)";

/// A line for each tenth, and none for a file that is done in a moment.
void showProgress(std::string_view activity, size_t done, size_t total) {
  constexpr size_t kLines = 10;
  if (total >= kLines && done * kLines / total != (done - 1) * kLines / total)
    std::cerr << activity << ": " << done << " of " << total << '\n';
}

struct ValidateCommand {
  Status settle(const std::vector<std::string> &operands) {
    if (operands.size() != 1)
      return Error("give one file of runs");
    path = operands[0];
    MF_TRY(checkOutputs({fitPath}, {path, flags.cluster}));
    return flags.settle();
  }

  Expected<bool> run() const {
    MF_ASSIGN(Cluster cluster, Cluster::load(flags.cluster));
    MF_ASSIGN(Software software, Software::load(flags.software));
    MF_ASSIGN(std::string csv, readFile(path));
    MF_ASSIGN(std::vector<MeasuredRun> runs, parseRuns(csv, path));
    ValidationOptions options{threads, showProgress};
    if (!fitPath.empty()) {
      MF_ASSIGN(software, fitSoftware(runs, cluster, software, options));
      MF_TRY(writeFile(fitPath, software.toJson()));
    }
    MF_ASSIGN(std::vector<double> predictions, predictRuns(runs, cluster, software, options));
    MF_TRY(print(json ? validationToJson(runs, predictions) : validationToText(runs, predictions)));
    return true;
  }

  ClusterFlags flags{.cluster = "", .software = "megatron-deepspeed"};
  std::string path;
  std::string fitPath;
  int64_t threads = 0;
  bool json = false;
};

} // namespace

int validateCommand(int argc, const char *const *argv) {
  constexpr int64_t kMaxThreads = 1024;
  ValidateCommand command;
  std::vector<Option> options = {textOption("--fit", command.fitPath),
                                 countOption("--threads", 1, kMaxThreads, command.threads),
                                 flagOption("--json", command.json)};
  return runTool({"meshfuse-plan validate", concat(kUsage, command.flags.help(), kOptions),
                  command.flags.addTo(options),
                  [&](const auto &operands) { return command.settle(operands); },
                  [&] { return command.run(); }},
                 argc, argv);
}

} // namespace meshfuse::planner
