// A program's executable, its arguments and the results that it must give. Nothing here needs
// LLVM, so a case can be made on one machine and run on another. Link MeshfuseCheck.

#ifndef MESHFUSE_CHECK_CASE_H
#define MESHFUSE_CHECK_CASE_H

#include "meshfuse/Check/Compare.h"
#include "meshfuse/Runtime/CustomKernel.h"

namespace meshfuse::check {

struct Case {
  /// None if only the reference was run.
  std::optional<Executable> executable;
  /// Whole tensors, weights included.
  std::vector<HostTensor> arguments;
  /// The results of each run. A later run starts from the state that the one before it left.
  std::vector<std::vector<Expectation>> runs;
};

/// Writes `program.mfx`, `tensors.safetensors` and `tolerances.txt` to `directory`, which is made
/// if missing. A case that is there is replaced only once the new one is written.
Status saveCase(const Case &testCase, const std::string &directory);
/// Reads a saved case that has an executable.
Expected<Case> loadCase(const std::string &directory);

struct RunOptions {
  /// Chooses the addends of partial arguments.
  uint64_t seed = 0;
  /// Adds the elements of every shard to the report.
  bool printShards = false;
  /// Adds the bytes that each device received.
  bool printBytes = false;
  CustomKernels customKernels;
};

struct Report {
  bool passed = true;
  /// "passed" or "FAILED", then a line for each result of each run.
  std::string text;
};

/// Runs the case's executable and compares its results. Wrong results fail the report, and so does
/// traffic other than the compiler reports; an Error means that the case could not run. Under MPI,
/// rank 0 judges every shard, and every process gets its report.
Expected<Report> runCase(const Platform &platform, const Case &testCase,
                         const RunOptions &options = {});

} // namespace meshfuse::check

#endif // MESHFUSE_CHECK_CASE_H
