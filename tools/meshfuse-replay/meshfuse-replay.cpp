// Runs the checks that meshfuse-check saved, on a machine that need not have LLVM.

#include "CommandLine.h"
#include "meshfuse/Check/Case.h"

#include <iostream>

namespace meshfuse {
namespace {

constexpr std::string_view kName = "meshfuse-replay";
constexpr std::string_view kUsage = R"(usage: meshfuse-replay DIR... [options]

Runs each executable that meshfuse-check --save wrote, and judges its results as meshfuse-check does.

  --print-shards        prints the elements that each device holds
)";
constexpr std::string_view kEpilogue = R"(  --help                prints this

Exit status: 0 all passed, 1 bad input or a failed check, 2 wrong usage.

Example:
  meshfuse-check block.mlir --target cuda --save block
  meshfuse-replay block --gpus 0
)";

class ReplayTool {
public:
  Tool describe() {
    std::vector<Option> options = {flagOption("--print-shards", run.printShards)};
    auto takeDirectories = [this](const std::vector<std::string> &operands) -> Status {
      MF_TRY(flags.settle());
      directories = operands;
      return operands.empty() ? Error("no folder is given") : Status();
    };
    return {kName, concat(kUsage, PlatformFlags::help(), kEpilogue), flags.addTo(options),
            takeDirectories, [this] {
              return flags.launch(kName,
                                  [this](const auto &devices) { return replayAll(devices); });
            }};
  }

private:
  Expected<bool> replayAll(const PlatformOptions &devices) {
    size_t passed = 0;
    for (const std::string &directory : directories) {
      Expected<bool> outcome = replay(directory, devices);
      // The other processes may not have met the error, and would be out of step.
      if (MpiGroup::of(devices))
        MF_TRY(outcome);
      if (!outcome.ok())
        printError(kName, outcome.error());
      passed += outcome.ok() && *outcome ? 1 : 0;
    }
    std::cout << passed << " of " << directories.size() << " programs passed\n";
    return passed == directories.size();
  }

  Expected<bool> replay(const std::string &directory, const PlatformOptions &devices) {
    MF_ASSIGN(check::Case testCase, check::loadCase(directory));
    // A GPU takes long to start, so one platform serves for as long as it can.
    if (!platform || platform->target() != testCase.executable->target) {
      MF_ASSIGN(platform, Platform::create(testCase.executable->target, devices));
    }
    Expected<check::Report> report = check::runCase(*platform, testCase, run);
    if (!report.ok()) {
      platform.reset();
      return report.error().at(directory);
    }
    std::cout << directory << ": " << report->text << std::flush;
    return report->passed;
  }

  std::vector<std::string> directories;
  PlatformFlags flags;
  check::RunOptions run;
  std::optional<Platform> platform;
};

} // namespace
} // namespace meshfuse

int main(int argc, char **argv) {
  meshfuse::ReplayTool tool;
  return runTool(tool.describe(), argc, argv);
}
