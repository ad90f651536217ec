// Compiles and runs a program, and compares every shard with the unsharded reference.

#include "CommandLine.h"
#include "meshfuse/Check/Prepare.h"
#include "meshfuse/Dialect/Source.h"
#include "meshfuse/Planner/Plan.h"

#include <iostream>

namespace meshfuse {
namespace {

constexpr std::string_view kName = "meshfuse-check";
constexpr std::string_view kUsage = R"(usage: meshfuse-check PROGRAM.mlir [options]

Compiles and runs a program, and compares every shard of every result on every device with what
a plain interpreter gives for the unsharded program. "-" reads standard input. A program with state
runs twice, and partial arguments get random addends on every device.

  --plan FILE           shards the program by a plan, as meshfuse-plan writes it
  --target cpu|cuda     where to run (default: cpu)
  --arch NAME           the CPU or GPU to compile for (default: this CPU, or sm_80)
  --inputs FILE...      .safetensors files, or their .json indexes, give the arguments
                        with the same mf.name; .npy files give the others, in order
  --seed N              makes the arguments that no file gives random (default: 0
                        without --inputs)
  --tolerance X         the relative error allowed in results that are not exact
  --print-shards        prints the elements that each device holds
  --print-bytes         prints the bytes that each device received
  --split-input-file    checks each part between lines of "// -----" as a program
  --save DIR            runs nothing, and writes the executable, the arguments and the wanted
                        results for meshfuse-replay; parts go to DIR/0, DIR/1...
  --reference-only      with --save, compiles nothing either
)";
constexpr std::string_view kEpilogue = R"(  --help                prints this

Integers must be exact, and so must floats that were only moved, selected or cast. Otherwise the
least precise type that a result was computed in sets the relative error that is allowed in it and
in each shard: 1e-12 for f64, 1e-5 for f32, 2e-3 for f16 and 1.6e-2 for bf16. One element may be off
by four times that. NaN and infinities must be in place, and replicas equal bit for bit. Each
device must receive exactly the bytes that meshfuse-compile reports.

Exit status: 0 passed, 1 bad input or a failed check, 2 wrong usage.

Example:
  meshfuse-check examples/gpt2_block.mlir --inputs model.safetensors --seed 1
)";

class CheckTool {
public:
  Tool describe() {
    constexpr Option::Takes kValue = Option::Takes::Value;
    std::vector<Option> options = {
        textOption("--plan", planPath),
        textOption("--target", targetName),
        textOption("--arch", compile.arch),
        filesOption("--inputs", prepare.arguments.files),
        {"--seed", kValue,
         [this](auto text) {
           return parseNumber<uint64_t>(text, 0, UINT64_MAX,
                                        prepare.arguments.randomSeed.emplace());
         }},
        {"--tolerance", kValue,
         [this](auto text) { return parseNumber(text, 0.0, 1.0, prepare.tolerance.emplace()); }},
        flagOption("--print-shards", run.printShards),
        flagOption("--print-bytes", run.printBytes),
        flagOption("--split-input-file", splits),
        textOption("--save", saveDirectory),
        flagOption("--reference-only", isReferenceOnly),
    };
    return {kName, concat(kUsage, PlatformFlags::help(), kEpilogue), flags.addTo(options),
            [this](const auto &operands) { return settle(operands); },
            [this] {
              return flags.launch(kName,
                                  [this](const auto &settled) { return checkFile(settled); });
            }};
  }

private:
  Status settle(const std::vector<std::string> &operands) {
    MF_TRY(takeOnlyProgram(operands, path));
    MF_TRY(flags.settle());
    MF_ASSIGN(compile.target, parseTarget(targetName));
    if (isReferenceOnly && saveDirectory.empty())
      return Error("--reference-only needs --save");
    compile.onWarning = [](const std::string &warning) { printWarning(kName, warning); };
    if (!isReferenceOnly)
      prepare.compile = compile;
    run.seed = prepare.arguments.randomSeed.value_or(0);
    if (prepare.arguments.files.empty())
      prepare.arguments.randomSeed = run.seed;
    return {};
  }

  Expected<std::string> readSource() {
    MF_ASSIGN(ProgramSource source, readProgramSource(path));
    // mpirun gives its input to rank 0 alone.
    MpiGroup *group = path == "-" ? MpiGroup::of(devices) : nullptr;
    path = source.name;
    return group ? group->broadcast(source.bytes, devices.timeout) : source.bytes;
  }

  Expected<bool> checkFile(const PlatformOptions &settled) {
    devices = settled;
    MpiGroup *group = MpiGroup::of(devices);
    if (group)
      MF_TRY(group->confirm("inputs", prepare.arguments.describe()));
    if (group && group->rank() != 0 && prepare.compile)
      prepare.compile->onWarning = [](const std::string &) {};
    if (!planPath.empty()) {
      MF_ASSIGN(plan, planner::Plan::load(planPath));
    }
    MF_ASSIGN(std::string source, readSource());
    if (!splits)
      return checkProgram(source, path, saveDirectory);

    std::vector<check::SourceChunk> chunks = check::splitSource(source);
    size_t passed = 0;
    for (auto [index, chunk] : llvm::enumerate(chunks)) {
      std::string label = concat(path, ":", chunk.firstLine);
      Expected<bool> outcome = checkProgram(chunk.text, label, concat(saveDirectory, "/", index));
      // The other processes may not have met the error, and would be out of step.
      if (group)
        MF_TRY(outcome);
      if (!outcome.ok())
        printError(kName, outcome.error());
      passed += outcome.ok() && *outcome ? 1 : 0;
    }
    std::cout << passed << " of " << chunks.size() << " programs "
              << (saveDirectory.empty() ? "passed\n" : "saved\n");
    return passed == chunks.size();
  }

  /// Errors that do not begin with a place in the source get `label` as theirs.
  Expected<bool> checkProgram(std::string_view source, const std::string &label,
                              const std::string &directory) {
    Expected<check::Report> report = buildReport(source, directory);
    if (!report.ok())
      return report.error().message().starts_with(path) ? report.error() : report.error().at(label);
    std::cout << label << ": " << report->text << std::flush;
    return report->passed;
  }

  Expected<check::Report> buildReport(std::string_view source, const std::string &directory) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    MF_ASSIGN(mlir::OwningOpRef<mlir::ModuleOp> module, parseProgram(source, path, context));
    if (Status status = plan ? applyPlan(*module, *plan) : Status(); !status.ok())
      return status.error().at(planPath);
    MF_ASSIGN(check::Case testCase, check::prepareCase(*module, prepare));
    if (!saveDirectory.empty()) {
      if (MpiGroup *group = MpiGroup::of(devices); !group || group->rank() == 0)
        MF_TRY(check::saveCase(testCase, directory));
      return check::Report{.text = "saved in " + directory + "\n"};
    }
    MF_ASSIGN(Platform platform, Platform::create(compile.target, devices));
    return check::runCase(platform, testCase, run);
  }

  std::string path;
  std::string planPath;
  std::optional<planner::Plan> plan;
  std::string targetName = "cpu";
  std::string saveDirectory;
  bool splits = false;
  bool isReferenceOnly = false;
  CompileOptions compile;
  PlatformFlags flags;
  PlatformOptions devices;
  check::PrepareOptions prepare;
  check::RunOptions run;
};

} // namespace
} // namespace meshfuse

int main(int argc, char **argv) {
  meshfuse::CheckTool tool;
  return runTool(tool.describe(), argc, argv);
}
