// One lane's NCCL communicators.

#include "CUDA/Communicators.h"

#include <utility>

namespace meshfuse::runtime::cuda {

Status Communicators::connect(const ncclUniqueId &id, const Placement &placement, int lane,
                              const Routes &routes) {
  handles.assign(routes.communicators().size(), nullptr);
  ncclComm_t &world = handles[Routes::kWorld];
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  auto ranks = static_cast<int>(placement.lanes().size());
  MF_TRY(settle(nccl.commInitRankConfig(&world, ranks, id, lane, &config), "connecting the GPUs"));

  DeviceId device = placement.lanes()[lane].devices.front();
  for (size_t index = Routes::kWorld + 1; index < handles.size(); ++index) {
    std::optional<Routes::Membership> member = routes.membership(index, device);
    MF_TRY(settle(nccl.commSplit(world, member ? member->group : NCCL_SPLIT_NOCOLOR,
                                 member ? member->rank : 0, &handles[index], nullptr),
                  "grouping the GPUs"));
    // The world may settle before the new handle is written.
    MF_TRY(issuers.await("NCCL to group the GPUs", [&]() -> Expected<bool> {
      bool exists = !member || (*this)[index];
      MF_ASSIGN(bool settled, poll());
      return exists && settled;
    }));
  }
  return {};
}

Status Communicators::finalize() {
  for (size_t index = handles.size(); index-- > 0;) {
    if (!handles[index])
      continue;
    MF_TRY(settle(nccl.commFinalize(handles[index]), "disconnecting the GPUs"));
    nccl.commDestroy(std::exchange(handles[index], nullptr));
  }
  return {};
}

void Communicators::close() {
  if (!finalize().ok())
    abort();
}

void Communicators::abort() {
  // Aborting one communicator waits for its kernels, which may be queued behind another's. In a
  // group, all are told to stop before any is waited for.
  nccl.groupStart();
  for (size_t index = handles.size(); index-- > 0;)
    if (ncclComm_t handle = (*this)[index])
      nccl.commAbort(handle);
  nccl.groupEnd();
  handles.clear();
}

Status Communicators::group(const std::function<Status()> &calls) const {
  MF_TRY(nccl.check(nccl.groupStart(), "starting a group"));
  Status called = calls();
  ncclResult_t ended = nccl.groupEnd();
  MF_TRY(called);
  return settle(ended, "communicating");
}

Expected<bool> Communicators::poll() const {
  bool settled = true;
  for (size_t index = 0; index < handles.size(); ++index) {
    ncclResult_t state = ncclSuccess;
    if (ncclComm_t handle = (*this)[index])
      MF_TRY(nccl.check(nccl.commGetAsyncError(handle, &state), "asking about a communicator"));
    MF_TRY(nccl.check(state, "communicating"));
    settled &= state == ncclSuccess;
  }
  return settled;
}

ncclComm_t Communicators::operator[](size_t index) const {
  return std::atomic_ref(handles[index]).load(std::memory_order_acquire);
}

Status Communicators::settle(ncclResult_t result, std::string_view action) const {
  MF_TRY(nccl.check(result, action));
  return issuers.await("the other GPUs", [this] { return poll(); });
}

} // namespace meshfuse::runtime::cuda
