// The command line of meshfuse-run.

#ifndef MESHFUSE_TOOLS_MESHFUSE_RUN_OPTIONS_H
#define MESHFUSE_TOOLS_MESHFUSE_RUN_OPTIONS_H

#include "meshfuse/Runtime/Arguments.h"

namespace meshfuse {

struct RunOptions {
  bool wantsHelp = false;
  std::string program;
  ArgumentSources arguments;
  PlatformOptions platform;
  /// These are empty or 0 when they are not asked for.
  std::string outputDirectory;
  std::string tracePath;
  int benchmarkRuns = 0;
  /// What `platform.processes` is made from.
  std::optional<int> rank;
  std::optional<int> ranks;
  std::string rendezvous;
};

/// `words` lacks the command's own name.
Expected<RunOptions> parseRunOptions(std::span<const char *const> words);

std::string_view runHelp();

} // namespace meshfuse

#endif // MESHFUSE_TOOLS_MESHFUSE_RUN_OPTIONS_H
