// The compiler's command line.

#include "CommandLine.h"
#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Executable/Format.h"
#include "meshfuse/Executable/Report.h"
#include "meshfuse/Planner/Plan.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>
#include <iostream>

namespace meshfuse {
namespace {

constexpr std::string_view kName = "meshfuse-compile";
constexpr std::string_view kHelp = R"(usage: meshfuse-compile PROGRAM.mlir -o OUT.mfx [options]

Compiles a program in the mf dialect, as text or bytecode, for meshfuse-run.
With - for the program, it reads standard input.

  -o FILE               the executable; optional with --report or --dump-kernels
  --plan FILE           shards the program by a plan, as meshfuse-plan writes it
  --target cpu|cuda     where the program will run (default: cpu)
  --arch NAME           a CPU, such as x86-64-v3, or the oldest GPU, such as sm_90
                        (default: this machine's CPU, or sm_80)
  --report[=text|json]  prints the kernels, communications and memory of each device
  --dump-kernels DIR    writes each kernel's loops (*.loops) and code (*.s or *.ptx)
  --reduce-in-half      lets sums of f16 and bf16 cross devices in that type:
                        half the bytes, more rounding
  --forbid-gathers      refuses a program that gathers a tensor without asking to
  --no-packed-weights   keeps no packed copy of the weights of products on CPUs:
                        less memory, slower products
  --help                prints this

Exit status: 0 done, 1 bad input, 2 wrong usage.

Example:
  meshfuse-compile examples/gpt2_block.mlir -o block.mfx --report
)";

class CompileTool {
public:
  Tool describe() {
    return {
        kName,
        std::string(kHelp),
        {textOption("-o", output),
         textOption("--plan", planPath),
         textOption("--target", targetName),
         textOption("--arch", options.arch),
         {"--report", Option::Takes::OptionalValue, [this](auto form) { return setReport(form); }},
         textOption("--dump-kernels", options.dumpDirectory),
         flagOption("--reduce-in-half", options.reduceInHalf),
         flagOption("--forbid-gathers", options.forbidGathers),
         flagOption("--no-packed-weights", options.noPackedWeights)},
        [this](const auto &operands) { return settle(operands); },
        [this] { return run(); }};
  }

private:
  Status setReport(std::string_view form) {
    if (!form.empty() && form != "text" && form != "json")
      return Error("takes text or json, not \"", form, '"');
    report = form == "json" ? reportAsJson : reportAsText;
    return {};
  }

  Status settle(const std::vector<std::string> &operands) {
    if (operands.size() > 1)
      return Error("there are two programs, ", operands[0], " and ", operands[1]);
    MF_TRY(takeOnlyProgram(operands, input));
    MF_ASSIGN(options.target, parseTarget(targetName));
    if (output.empty() && !report && options.dumpDirectory.empty())
      return Error("there is nothing to write: give -o, --report or --dump-kernels");
    if (output == "-")
      return Error("-o takes the name of a file, not -");
    if (std::error_code unknown; std::filesystem::equivalent(input, output, unknown))
      return Error("-o would overwrite the program, ", input);
    if (std::error_code unknown; std::filesystem::equivalent(planPath, output, unknown))
      return Error("-o would overwrite the plan, ", planPath);
    return {};
  }

  Expected<Executable> compileByPlan() const {
    MF_ASSIGN(planner::Plan plan, planner::Plan::load(planPath));
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    MF_ASSIGN(auto module, parseProgramFile(input, context));
    if (Status status = applyPlan(*module, plan); !status.ok())
      return status.error().at(planPath);
    return compile(*module, options);
  }

  Expected<bool> run() {
    options.onWarning = [](const std::string &warning) { printWarning(kName, warning); };
    MF_ASSIGN(Executable executable,
              planPath.empty() ? compileFile(input, options) : compileByPlan());
    if (!output.empty())
      MF_TRY(save(executable, output));
    if (report)
      std::cout << report(executable);
    return true;
  }

  std::string input;
  std::string output;
  std::string planPath;
  std::string targetName = "cpu";
  CompileOptions options;
  /// Null for no report.
  std::string (*report)(const Executable &) = nullptr;
};

} // namespace
} // namespace meshfuse

int main(int argc, char **argv) {
  meshfuse::CompileTool tool;
  return runTool(tool.describe(), argc, argv);
}
