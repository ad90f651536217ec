// A tool as one of the processes that mpirun started.

#ifndef MESHFUSE_TOOLS_COMMON_LAUNCH_H
#define MESHFUSE_TOOLS_COMMON_LAUNCH_H

#include "meshfuse/Runtime/MpiGroup.h"

#include <functional>

namespace meshfuse {

/// Prints the error and ends the process with status 1, whatever its other threads are doing.
[[noreturn]] void exitAtOnce(std::string_view tool, const Error &error);

/// Joins the other processes, calls `body`, and finishes with them. Only rank 0 keeps its standard
/// output. After an error MPI is left unfinalised, so that the launcher ends the others.
Expected<bool> runLaunched(std::string_view tool, const MpiOptions &options,
                           const std::function<Expected<bool>(std::shared_ptr<MpiGroup>)> &body);

} // namespace meshfuse

#endif // MESHFUSE_TOOLS_COMMON_LAUNCH_H
