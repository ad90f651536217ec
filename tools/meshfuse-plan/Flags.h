// The options that several commands share. Options refer to the object that made them.

#ifndef MESHFUSE_TOOLS_MESHFUSE_PLAN_FLAGS_H
#define MESHFUSE_TOOLS_MESHFUSE_PLAN_FLAGS_H

#include "CommandLine.h"
#include "meshfuse/Planner/Cluster.h"
#include "meshfuse/Planner/Gpt.h"
#include "meshfuse/Planner/Software.h"

namespace meshfuse::planner {

/// The model: a program's file, or `--gpt`.
struct ModelFlags {
  /// Their lines of a command's help.
  static std::string_view help();

  std::vector<Option> addTo(std::vector<Option> others);
  /// An error is wrong usage.
  Status settle(const std::vector<std::string> &operands);
  Expected<Model> load() const;

  std::string path;
  std::optional<GptSizes> gpt;
};

/// `--cluster` and `--software`.
struct ClusterFlags {
  std::string help() const;

  std::vector<Option> addTo(std::vector<Option> others);
  /// An error is wrong usage.
  Status settle() const;

  /// For `Cluster::load` and `Software::load`.
  std::string cluster;
  std::string software = "meshfuse";
};

/// `parse` gives an Expected.
template <typename Value, typename Parse>
Option parsedOption(std::string_view name, Value &value, Parse parse) {
  return {name, Option::Takes::Value, [&value, parse](std::string_view text) -> Status {
            auto parsed = parse(text);
            if (!parsed.ok())
              return Error("is wrong: ", parsed.error().message());
            value = *parsed;
            return {};
          }};
}

Option sizeOption(std::string_view name, int64_t &bytes);
Option secondsOption(std::string_view name, double &seconds);
Option countOption(std::string_view name, int64_t least, int64_t most, int64_t &count);

/// Fails if one of `outputs` is the same file as one of `inputs`. That is wrong usage. An input
/// that a command may rewrite, as `--fit` does a profile, is left out of `inputs` for that output.
Status checkOutputs(const std::vector<std::string> &outputs,
                    const std::vector<std::string> &inputs);

/// Writes to standard output, and fails if that does.
Status print(std::string_view text);

} // namespace meshfuse::planner

#endif // MESHFUSE_TOOLS_MESHFUSE_PLAN_FLAGS_H
