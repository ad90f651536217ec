// A program on all of this process's GPUs, and the choice between issuing steps and replaying them.
//
// A graph holds addresses, so there is one for each set of buffers. NCCL requires that all ranks
// launch graphs from one joint capture, so the choice is made once for all lanes, and never where
// other processes, whose buffers are unknown here, would have to make it too.

#include "CUDA/Code.h"

#include <algorithm>
#include <nvtx3/nvToolsExt.h>

namespace meshfuse::runtime::cuda {

Graphs *GraphCache::find(const std::vector<uint64_t> &buffers) {
  constexpr size_t kCapacity = 8;
  auto found = std::ranges::find(entries, buffers, &decltype(entries)::value_type::first);
  if (found != entries.end()) {
    std::rotate(entries.begin(), found, found + 1);
    return &entries.front().second;
  }
  if (entries.size() == kCapacity)
    entries.pop_back();
  entries.emplace(entries.begin(), buffers, Graphs());
  return nullptr;
}

class Code::Program final : public LoadedProgram {
public:
  Program(Code &code, std::vector<DeviceProgram> devices)
      : code(code), devices(std::move(devices)), perRun(this->devices.size()) {}

  ~Program() override {
    std::lock_guard turn(code.turns);
    code.caches.erase(&cache);
    cache.clear();
    lanes.clear();
  }

  Status prepare() {
    std::lock_guard turn(code.turns);
    code.caches.insert(&cache);
    for (const std::unique_ptr<LaneCode> &lane : code.lanes)
      lanes.emplace_back(*lane);
    MF_TRY(code.onEachLane([&](size_t lane) {
      return lanes[lane].prepare(
          devices, {code.executable, code.placement, code.routes, code.lanes[lane]->mover});
    }));
    for (const LaneProgram &lane : lanes)
      lane.countReceived(perRun);
    // A replay would skip whatever a custom kernel does on the host.
    mayReplay = code.options.graphs && !code.spansProcesses() &&
                std::ranges::none_of(lanes, &LaneProgram::callsCustomKernels);
    return {};
  }

  Status run(std::span<const DeviceMemory> memory, Trace *trace) override {
    std::lock_guard turn(code.turns);
    MF_TRY(code.connect());
    nvtxRangePushA("meshfuse run");
    Status status = trace ? runTraced(memory, *trace) : runUntraced(memory);
    nvtxRangePop();
    isComplete = status.ok();
    if (!status.ok())
      code.recover();
    return status;
  }

  std::vector<int64_t> receivedBytes() const override {
    return isComplete ? perRun : std::vector<int64_t>(perRun.size());
  }

private:
  Status runTraced(std::span<const DeviceMemory> memory, Trace &trace) {
    std::vector<Trace> parts(lanes.size());
    MF_TRY(code.onEachLane([&](size_t lane) { return lanes[lane].run(memory, &parts[lane]); }));
    for (const Trace &part : parts)
      trace.insert(trace.end(), part.begin(), part.end());
    return {};
  }

  Status runUntraced(std::span<const DeviceMemory> memory) {
    MF_ASSIGN(Graphs * graphs, findGraphs(memory));
    if (!graphs)
      return code.onEachLane([&](size_t lane) { return lanes[lane].run(memory, nullptr); });
    // All lanes finish capturing before any launches, since instantiating a graph may synchronise.
    if (graphs->empty()) {
      graphs->resize(lanes.size());
      MF_TRY(code.onEachLane([&](size_t lane) -> Status {
        MF_ASSIGN((*graphs)[lane], lanes[lane].capture(memory));
        return {};
      }));
    }
    return code.onEachLane([&](size_t lane) { return lanes[lane].replay((*graphs)[lane].get()); });
  }

  Expected<Graphs *> findGraphs(std::span<const DeviceMemory> memory) {
    if (!mayReplay)
      return nullptr;
    buffers.clear();
    for (const DeviceMemory &device : memory) {
      buffers.push_back(toDevicePointer(device.arena));
      for (const void *tensor : device.tensors)
        buffers.push_back(toDevicePointer(tensor));
    }
    for (const LaneProgram &lane : lanes)
      MF_TRY(lane.identifyBuffers(memory, buffers));
    return cache.find(buffers);
  }

  Code &code;
  const std::vector<DeviceProgram> devices;
  std::deque<LaneProgram> lanes;
  /// The bytes that a run brings to each device.
  std::vector<int64_t> perRun;
  bool isComplete = false;

  bool mayReplay = false;
  GraphCache cache;
  /// The latest run's, kept for its memory.
  std::vector<uint64_t> buffers;
};

Expected<std::unique_ptr<LoadedProgram>> Code::prepare(std::vector<DeviceProgram> devices) {
  auto program = std::make_unique<Program>(*this, std::move(devices));
  MF_TRY(program->prepare());
  return program;
}

} // namespace meshfuse::runtime::cuda
