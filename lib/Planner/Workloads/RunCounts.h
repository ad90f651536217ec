// How often the functions of a workload run.

#ifndef MESHFUSE_LIB_PLANNER_WORKLOADS_RUNCOUNTS_H
#define MESHFUSE_LIB_PLANNER_WORKLOADS_RUNCOUNTS_H

#include "meshfuse/Planner/Workload.h"

namespace meshfuse::planner {

/// By function, in one step. Nested calls multiply, so an integer may not hold the count.
inline std::vector<double> countRuns(const Workload &workload) {
  std::vector<double> runs(workload.functions.size());
  if (!runs.empty())
    runs.back() = 1;
  for (size_t function = runs.size(); function-- > 0;)
    for (const WorkStep &step : workload.functions[function].steps)
      if (const auto *call = std::get_if<WorkStep::Call>(&step.action))
        runs[call->function] += runs[function];
  return runs;
}

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_WORKLOADS_RUNCOUNTS_H
