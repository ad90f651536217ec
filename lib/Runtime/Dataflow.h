// What the executor works out from the memory that a program's steps touch.

#ifndef MESHFUSE_LIB_RUNTIME_DATAFLOW_H
#define MESHFUSE_LIB_RUNTIME_DATAFLOW_H

#include "meshfuse/Executable/Flatten.h"

namespace meshfuse::runtime {

/// The positions from a tensor's first use to the end of its last, on any of some devices. A use
/// in a communication, or in a kernel that may travel with the next, lasts to the end of the run: a
/// transport may let peers read on after the wait, until a step overwrites what it knows to be the
/// same memory.
struct Span {
  int64_t first = INT64_MAX;
  int64_t last = -1;

  bool isUsed() const { return last >= 0; }
};

/// Widens `spans`, which is by tensor, to cover the steps of `program`.
void addSpans(const FlatProgram &program, std::span<Span> spans);

/// By tensor: whether a run touches it on any device of any process.
std::vector<bool> findTensorsOfRuns(const Executable &executable);

/// A part of the bind program that shares no data with the rest, and so can run alone.
struct BindTask {
  /// The tensors that it reads and writes.
  std::vector<uint32_t> weights;
  std::vector<uint32_t> prepared;
  /// Those of its steps, apart from waits.
  std::vector<int64_t> positions;
};

/// The same in every process. Each Prepared tensor belongs to one task.
Expected<std::vector<BindTask>> findBindTasks(const Executable &executable);

/// Drops all steps but those at `positions`, which ascend, and their waits.
void keepSteps(FlatProgram &program, std::span<const int64_t> positions);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_DATAFLOW_H
