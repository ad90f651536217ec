// Whether this machine's CPU can run a program's code.

#ifndef MESHFUSE_LIB_RUNTIME_CPU_FEATURES_H
#define MESHFUSE_LIB_RUNTIME_CPU_FEATURES_H

#include "meshfuse/Support/Error.h"

#include <span>

namespace meshfuse::runtime::cpu {

/// Takes `Executable::arch` and `Executable::features`. A feature that is not known is refused.
Status checkHostRuns(const std::string &arch, std::span<const std::string> features);

} // namespace meshfuse::runtime::cpu

#endif // MESHFUSE_LIB_RUNTIME_CPU_FEATURES_H
