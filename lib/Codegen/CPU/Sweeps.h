// What each walk along a row computes, and which values wait in the row cache for a later one.

#ifndef MESHFUSE_CODEGEN_CPU_SWEEPS_H
#define MESHFUSE_CODEGEN_CPU_SWEEPS_H

#include "Tiling.h"

namespace meshfuse::codegen::cpu {

struct Sweep {
  std::vector<NodeId> reductions;
  /// Their maxima are among `reductions`. Their sums come from a second walk over each segment,
  /// while it is still in the processor's cache.
  std::vector<SoftmaxStatistics> softmaxes;
  /// Those that happen per element.
  std::vector<const Store *> stores;
  /// The nodes that it puts in the row cache.
  std::vector<NodeId> fills;

  /// Whether it has the most arithmetic to overlap with fetching. With softmaxes, their walk has.
  bool prefetches = false;

  /// `reductions`, then the sums of `softmaxes`.
  std::vector<NodeId> results() const;
};

/// One sweep for each pass that has work left, and a last one that reduces nothing.
std::vector<Sweep> planSweeps(const KernelAnalysis &analysis, const Tiling &tiling);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_SWEEPS_H
