// Command lines, for the tools that must work without LLVM and those that share options with them.

#ifndef MESHFUSE_TOOLS_COMMON_COMMANDLINE_H
#define MESHFUSE_TOOLS_COMMON_COMMANDLINE_H

#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Runtime/Platform.h"

#include <charconv>
#include <functional>

namespace meshfuse {

struct Option {
  enum class Takes : uint8_t {
    Nothing,
    /// `--name VALUE` or `--name=VALUE`.
    Value,
    /// `--name=VALUE`, or `--name` for an empty value.
    OptionalValue,
    /// Values up to the next option, or the next word that looks like a program.
    Files,
  };

  std::string_view name;
  Takes takes = Takes::Value;
  /// Called for each value. The option's name is put before the message of an error.
  std::function<Status(std::string_view)> set;
};

Option flagOption(std::string_view name, bool &isGiven);
Option textOption(std::string_view name, std::string &text);
Option filesOption(std::string_view name, std::vector<std::string> &files);

/// The options that say where a program runs.
class PlatformFlags {
public:
  /// Their lines of a tool's help.
  static std::string_view help();

  /// `others`, and these. They refer to this object.
  std::vector<Option> addTo(std::vector<Option> others);
  /// Checks them, once all are set. An error is wrong usage.
  Status settle();
  /// Calls `body` with what they ask for, together with the other processes if mpirun started any.
  Expected<bool> launch(std::string_view tool,
                        const std::function<Expected<bool>(const PlatformOptions &)> &body);

private:
  PlatformOptions platform;
  MpiOptions mpi;
  std::optional<int> rank;
  std::optional<int> ranks;
  std::string rendezvous;
};

template <typename Number>
Status parseNumber(std::string_view text, Number least, Number most, Number &number) {
  auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem == std::errc() && end == text.data() + text.size() && number >= least &&
      number <= most)
    return {};
  return Error(std::is_integral_v<Number> ? "takes a whole number" : "takes a number", " from ",
               least, " to ", most, ", not \"", text, '"');
}

struct Tool {
  std::string_view name;
  std::string help;
  std::vector<Option> options;
  /// Takes the words that belong to no option, once all options are set. An error is wrong usage.
  std::function<Status(const std::vector<std::string> &)> takeOperands;
  /// False means that it failed and has said why.
  std::function<Expected<bool>()> run;
};

/// Returns the exit status: 0 if done, 1 if the run failed, and 2 for wrong usage.
int runTool(const Tool &tool, int argc, const char *const *argv);

/// Prints "`tool`: error: message" to standard error.
void printError(std::string_view tool, const Error &error);
/// Prints "`tool`: warning: message" to standard error.
void printWarning(std::string_view tool, std::string_view warning);

/// The only one of `operands`.
Status takeOnlyProgram(const std::vector<std::string> &operands, std::string &program);

} // namespace meshfuse

#endif // MESHFUSE_TOOLS_COMMON_COMMANDLINE_H
