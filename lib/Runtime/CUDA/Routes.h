// Which exchanges are NCCL's named collectives, and on which communicators. The rest are messages.
//
// The choice depends on the executable and the placement alone, so every process makes the same.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_ROUTES_H
#define MESHFUSE_LIB_RUNTIME_CUDA_ROUTES_H

#include "CUDA/Placement.h"

namespace meshfuse::runtime::cuda {

/// Disjoint groups of devices, each in the order of its ranks.
using Groups = std::vector<std::vector<DeviceId>>;

/// The groups in which `exchange` is one of NCCL's collectives, and that gives the right result:
/// shards are even and contiguous, and NCCL's arithmetic keeps the promises of Reduction.
Groups collectiveGroups(const Exchange &exchange);

class Routes {
public:
  /// The communicator of all lanes, which messages travel on.
  static constexpr size_t kWorld = 0;

  Routes(const Executable &executable, const Placement &placement);

  /// Whether anything travels between lanes.
  bool needNccl() const { return crossLanes; }
  /// The groups of each communicator. Those after the world's are split from it.
  const std::vector<Groups> &communicators() const { return allGroups; }
  /// The communicator of `executable.exchanges[exchange]`, if it is a collective on `device`.
  std::optional<size_t> communicatorOf(uint32_t exchange, DeviceId device) const;

  struct Membership {
    int group = 0;
    int rank = 0;
  };
  std::optional<Membership> membership(size_t communicator, DeviceId device) const;

private:
  bool crossLanes = false;
  std::vector<Groups> allGroups;
  std::vector<std::optional<size_t>> chosen;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_ROUTES_H
