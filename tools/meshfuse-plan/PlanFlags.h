// The options that give a plan: a file, a fixed strategy, or the usual split of a GPT.

#ifndef MESHFUSE_TOOLS_MESHFUSE_PLAN_PLANFLAGS_H
#define MESHFUSE_TOOLS_MESHFUSE_PLAN_PLANFLAGS_H

#include "Flags.h"

#include "meshfuse/Planner/Strategies.h"

namespace meshfuse::planner {

/// "dp=2,tp=4".
Expected<Mesh> parseMesh(std::string_view text);

class PlanFlags {
public:
  /// Their lines of a command's help.
  static std::string_view help();

  /// `others`, and these. They refer to this object.
  std::vector<Option> addTo(std::vector<Option> others);
  /// An error is wrong usage.
  Status settle(const ModelFlags &model);
  bool givesPlan() const { return !path.empty() || !strategyFlag.empty() || !splitFlag.empty(); }
  /// That of `--plan`; empty if there is none.
  const std::string &getPath() const { return path; }
  /// None if the program's own shardings count.
  Expected<std::optional<Plan>> makePlan(const ModelFlags &flags, const Model &model) const;
  /// One line for what `makePlan` gave.
  std::string describe(const std::optional<Plan> &plan) const;

private:
  std::string path;
  std::optional<Strategy> strategy;
  StrategyOptions options{.devices = 0};
  GptSplit split;
  /// The name of one option of each kind that is given; empty if there is none.
  std::string_view strategyFlag;
  std::string_view splitFlag;
};

} // namespace meshfuse::planner

#endif // MESHFUSE_TOOLS_MESHFUSE_PLAN_PLANFLAGS_H
