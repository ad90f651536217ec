// The compiler's command line.

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Executable/Format.h"
#include "meshfuse/Executable/Report.h"

#include <filesystem>
#include <iostream>

namespace meshfuse {
namespace {

constexpr std::string_view kHelp = R"(usage: meshfuse-compile PROGRAM.mlir -o OUT.mfx [options]

Compiles a program in the mf dialect, as text or bytecode, for meshfuse-run.
With - for the program, it reads standard input.

  -o FILE               the executable; optional with --report or --dump-kernels
  --target cpu|cuda     where the program will run (default: cpu)
  --arch NAME           a CPU, such as x86-64-v3, or the oldest GPU, such as sm_90
                        (default: this machine's CPU, or sm_80)
  --report[=text|json]  prints the kernels, communications and memory of each device
  --dump-kernels DIR    writes each kernel's loops (*.loops) and code (*.s or *.ptx)
  --reduce-in-half      lets sums of f16 and bf16 cross devices in that type:
                        half the bytes, more rounding
  --forbid-gathers      refuses a program that gathers a tensor without asking to
  --help                prints this

Exit status: 0 done, 1 bad input, 2 wrong usage.

Example:
  meshfuse-compile examples/gpt2_block.mlir -o block.mfx --report
)";

struct Command {
  std::string input;
  std::string output;
  CompileOptions options;
  /// Null for no report.
  std::string (*report)(const Executable &) = nullptr;
  bool wantsHelp = false;
};

/// Whether `word` is an option that needs no value.
bool setSwitch(Command &command, std::string_view word) {
  if (word == "--help" || word == "-h")
    command.wantsHelp = true;
  else if (word == "--report")
    command.report = reportAsText;
  else if (word == "--reduce-in-half")
    command.options.reduceInHalf = true;
  else if (word == "--forbid-gathers")
    command.options.forbidGathers = true;
  else
    return false;
  return true;
}

Status setOption(Command &command, const std::string &option, const std::string &value) {
  Status status;
  if (option == "-o") {
    command.output = value;
  } else if (option == "--arch") {
    command.options.arch = value;
  } else if (option == "--dump-kernels") {
    command.options.dumpDirectory = value;
  } else if (option == "--report") {
    command.report = value == "json" ? reportAsJson : reportAsText;
    if (value != "json" && value != "text")
      status = Error("--report takes text or json, not \"", value, '"');
  } else if (option == "--target") {
    if (Expected<Target> target = parseTarget(value); target.ok())
      command.options.target = *target;
    else
      status = target.error();
  } else {
    return setSwitch(command, option) ? Error(option, " takes no value")
                                      : Error("there is no option ", option);
  }
  return value.empty() ? Error(option, " needs a value") : status;
}

Status checkCommand(const Command &command) {
  if (command.input.empty())
    return Error("no program is given");
  if (command.output.empty() && !command.report && command.options.dumpDirectory.empty())
    return Error("there is nothing to write: give -o, --report or --dump-kernels");
  if (command.output == "-")
    return Error("-o takes a file; for standard output, give /dev/stdout");
  if (std::error_code unknown; std::filesystem::equivalent(command.input, command.output, unknown))
    return Error("-o would overwrite the program, ", command.input);
  return {};
}

Expected<Command> parseCommand(const std::vector<std::string> &words) {
  Command command;
  for (auto word = words.begin(); word != words.end() && !command.wantsHelp; ++word) {
    if (*word == "-" || !word->starts_with('-')) {
      if (!command.input.empty())
        return Error("there are two programs, ", command.input, " and ", *word);
      command.input = *word;
    } else if (size_t equals = word->find('='); equals != std::string::npos) {
      MF_TRY(setOption(command, word->substr(0, equals), word->substr(equals + 1)));
    } else if (const std::string &option = *word; !setSwitch(command, option)) {
      bool hasValue = word + 1 != words.end() && !word[1].starts_with("--");
      MF_TRY(setOption(command, option, hasValue ? *++word : ""));
    }
  }
  if (!command.wantsHelp)
    MF_TRY(checkCommand(command));
  return command;
}

Status run(Command command) {
  command.options.onWarning = [](const std::string &warning) {
    std::cerr << "meshfuse-compile: warning: " << warning << '\n';
  };
  MF_ASSIGN(Executable executable, compileFile(command.input, command.options));
  if (!command.output.empty())
    MF_TRY(save(executable, command.output));
  if (command.report && !(std::cout << command.report(executable) << std::flush))
    return Error("cannot write the report to standard output");
  return {};
}

int fail(const Error &error, int exitStatus) {
  std::cerr << "meshfuse-compile: error: " << error.message() << '\n';
  return exitStatus;
}

} // namespace
} // namespace meshfuse

int main(int argc, char **argv) {
  using namespace meshfuse;
  Expected<Command> command = parseCommand({argv + 1, argv + argc});
  if (!command.ok())
    return fail(Error(command.error().message(), "\nSee meshfuse-compile --help."), 2);
  if (command->wantsHelp) {
    std::cout << kHelp;
    return 0;
  }
  Status status = run(*command);
  return status.ok() ? 0 : fail(status.error(), 1);
}
