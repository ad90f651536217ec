// The limits that a container or a batch job puts on this process, through Linux's control groups
// of version 1 or 2. The least limit of the process's own group and those above it holds.

#ifndef MESHFUSE_SUPPORT_CONTROLGROUPS_H
#define MESHFUSE_SUPPORT_CONTROLGROUPS_H

#include <cstdint>
#include <string>

namespace meshfuse {

/// These give INT64_MAX where there is no limit. `root` is the folder that holds proc and sys.
int64_t controlGroupMemoryBytes(const std::string &root = "/");
/// The quota of processor time, rounded up to whole cores.
int64_t controlGroupCores(const std::string &root = "/");

} // namespace meshfuse

#endif // MESHFUSE_SUPPORT_CONTROLGROUPS_H
