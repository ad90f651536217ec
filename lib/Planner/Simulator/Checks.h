// What the simulator requires of a workload.

#ifndef MESHFUSE_LIB_PLANNER_SIMULATOR_CHECKS_H
#define MESHFUSE_LIB_PLANNER_SIMULATOR_CHECKS_H

#include "meshfuse/Planner/Cluster.h"
#include "meshfuse/Planner/Workload.h"

namespace meshfuse::planner {

/// Checks that all indexes and amounts are in range, that each start has one wait, and that the
/// cluster has the workload's devices.
Status checkWorkload(const Workload &workload, const Cluster &cluster);

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_SIMULATOR_CHECKS_H
