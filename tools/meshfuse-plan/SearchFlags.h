// What the two commands that search, `search` and `place`, have in common.

#ifndef MESHFUSE_TOOLS_MESHFUSE_PLAN_SEARCHFLAGS_H
#define MESHFUSE_TOOLS_MESHFUSE_PLAN_SEARCHFLAGS_H

#include "Flags.h"

namespace meshfuse::planner {

class SearchFlags {
public:
  /// Their lines of the help of a command that finds a `noun`.
  static std::string help(const char *noun);

  /// `others`, and these. They refer to this object and to `options`, which are `SearchOptions` or
  /// `PlaceOptions`.
  template <typename Options>
  std::vector<Option> addTo(std::vector<Option> others, Options &options) {
    others.insert(
        others.end(),
        {countOption("--devices", 1, kMaxDevices, options.deviceCount),
         memoryOption(options.memoryLimit), countOption("--top", 1, kMostCount, options.top),
         secondsOption("--budget", options.budgetSeconds), seedOption(options.seed),
         countOption("--threads", 1, kMostCount, options.threads), textOption("-o", output),
         flagOption("--json", printsJson), flagOption("--quiet", isQuiet)});
    return others;
  }

  /// Tells standard error what was `tried`, and the time and the `description` of the best that
  /// fits: at first, when that has changed, and else every few seconds.
  void showProgress(double elapsedSeconds, const std::string &tried,
                    std::optional<double> bestSeconds, const std::string &description = "");

  static constexpr int64_t kMostCount = 1 << 20;

  std::string output;
  bool printsJson = false;

private:
  static Option memoryOption(int64_t &limit);
  static Option seedOption(uint64_t &seed);

  bool isQuiet = false;
  double nextProgressSeconds = 0;
  std::optional<double> shownBestSeconds;
};

} // namespace meshfuse::planner

#endif // MESHFUSE_TOOLS_MESHFUSE_PLAN_SEARCHFLAGS_H
