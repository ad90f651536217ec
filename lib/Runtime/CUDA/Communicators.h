// One lane's NCCL communicators.
//
// They are non-blocking, since only those can be aborted safely: a call may return before it has
// enqueued anything, and the stream must be left alone until the communicator has settled.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATORS_H
#define MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATORS_H

#include "CUDA/Issuers.h"
#include "CUDA/Nccl.h"
#include "CUDA/Routes.h"

namespace meshfuse::runtime::cuda {

/// Used from the lane's issuer, with its GPU's context current. Before it ends it must be closed or
/// aborted, which wait for every graph that captured its calls to be destroyed.
class Communicators {
public:
  Communicators(const Nccl &nccl, const Issuers &issuers) : nccl(nccl), issuers(issuers) {}

  /// Joins the world as `lane`, and splits it as `routes` say. Every lane calls it at once.
  Status connect(const ncclUniqueId &id, const Placement &placement, int lane,
                 const Routes &routes);
  /// Ends idle communicators in step with the peers, or aborts them if that fails.
  void close();
  /// Ends the communicators, and any of their kernels that are waiting for a peer.
  void abort();

  /// Makes `calls` in one group, and returns once their work is enqueued.
  Status group(const std::function<Status()> &calls) const;
  /// Fails if a communicator has. Otherwise says whether every call so far has been carried out.
  Expected<bool> poll() const;

  /// Indexed like `Routes::communicators`. Null where the lane is in no group.
  ncclComm_t operator[](size_t index) const;

  const Nccl &nccl;

private:
  Status settle(ncclResult_t result, std::string_view action) const;
  Status finalize();

  const Issuers &issuers;
  /// NCCL's own thread writes here when a split completes.
  mutable std::vector<ncclComm_t> handles;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATORS_H
