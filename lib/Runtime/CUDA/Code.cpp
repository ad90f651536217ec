// An executable on this process's GPUs, and the connection between them.

#include "CUDA/Code.h"

#include "Hash.h"
#include "meshfuse/Runtime/ProcessGroup.h"

#include <cstring>

namespace meshfuse::runtime::cuda {
namespace {

/// Differs between processes that would post different communications.
Expected<std::string> fingerprint(const Executable &executable, const Placement &placement) {
  MF_ASSIGN(std::string result, fingerprintOf(executable));
  for (DeviceId device : placement.devices())
    result += concat(" ", placement.laneOf(device));
  return result;
}

} // namespace

Code::Code(const PlatformOptions &options, Turns &turns, const Executable &executable,
           const CustomKernels &customKernels, Placement where, std::span<const Gpu *const> gpus)
    : options(options), turns(turns), executable(executable), placement(std::move(where)),
      routes(executable, placement), issuers(gpus.size(), options.timeout) {
  for (int index = 0; index < std::ssize(placement.lanes()); ++index) {
    if (!isLocal(options, placement.lanes()[index].devices.front()))
      continue;
    const Gpu &gpu = *gpus[lanes.size()];
    lanes.emplace_back(
        new LaneCode{index, gpu, issuers, customKernels, Kernels(gpu, executable), Mover(gpu)});
  }
}

Code::~Code() {
  std::lock_guard turn(turns);
  if (connection == Connection::Open)
    (void)onEachLane([&](size_t lane) {
      communicators[lane].close();
      return Status();
    });
  lanes.clear();
}

Status Code::onEachLane(const Issuers::Task &task) {
  return issuers.run([&](size_t lane) {
    Gpu::Scope scope(lanes[lane]->gpu);
    return task(lane);
  });
}

bool Code::spansProcesses() const {
  return routes.needNccl() && options.processes && options.processes->size() > 1;
}

Status Code::connect() {
  if (!routes.needNccl() || connection == Connection::Open)
    return {};
  if (connection == Connection::Lost && spansProcesses())
    return Error("an earlier failure broke the connection to the other processes; every process "
                 "must load the executable again");
  if (!nccl) {
    MF_ASSIGN(nccl, Nccl::load());
    for (std::unique_ptr<LaneCode> &lane : lanes)
      lane->communicators = &communicators.emplace_back(*nccl, issuers);
  }
  MF_ASSIGN(ncclUniqueId id, agreeOnId());
  connection = Connection::Open;
  Status status = onEachLane([&](size_t lane) {
    return communicators[lane].connect(id, placement, lanes[lane]->index, routes);
  });
  if (!status.ok())
    recover();
  return status;
}

Expected<ncclUniqueId> Code::agreeOnId() const {
  ncclUniqueId id{};
  if (!options.processes || options.processes->rank() == 0)
    MF_TRY(nccl->check(nccl->getUniqueId(&id), "making an id"));
  if (!spansProcesses())
    return id;
  MF_ASSIGN(std::string expected, fingerprint(executable, placement));
  MF_ASSIGN(std::string message,
            options.processes->broadcast(expected + std::string(id.internal, sizeof(id)),
                                         options.timeout));
  if (message.size() != expected.size() + sizeof(id) || !message.starts_with(expected))
    return Error("process ", options.processes->rank(),
                 " and process 0 differ in their executables, or in how devices share GPUs");
  std::memcpy(&id, message.data() + expected.size(), sizeof(id));
  return id;
}

void Code::recover() {
  // An abort waits for the graphs that hold NCCL's calls to be destroyed.
  for (GraphCache *cache : caches)
    cache->clear();
  // The failure that led here is the one to report.
  (void)onEachLane([&](size_t lane) {
    if (connection == Connection::Open)
      communicators[lane].abort();
    const Gpu &gpu = lanes[lane]->gpu;
    (void)gpu.synchronize(gpu.communicationStream());
    return gpu.synchronize(gpu.computeStream());
  });
  connection = Connection::Lost;
}

} // namespace meshfuse::runtime::cuda
