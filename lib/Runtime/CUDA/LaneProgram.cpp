// Runs a program on one lane, step by step or as a graph.

#include "CUDA/LaneProgram.h"

#include "CUDA/Communicators.h"
#include "meshfuse/Support/Text.h"

#include <algorithm>
#include <nvtx3/nvToolsExt.h>

namespace meshfuse::runtime::cuda {
namespace {

/// How many commands the host may issue beyond a communication that has not ended. Once the
/// driver's queue is full a launch blocks, and no deadline could end it.
constexpr size_t kMaxLead = 64;

/// Since CUDA 11.7, the communications in a graph can keep their stream's priority.
unsigned graphFlagsFor(const Driver &driver) {
  return driver.version >= 11070 ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0;
}

} // namespace

Status LaneProgram::run(std::span<const DeviceMemory> memory, Trace *trace) {
  std::optional<Timeline> timeline;
  if (trace) {
    MF_ASSIGN(timeline, Timeline::start(gpu, commands.size()));
  }
  landed = 0;
  MF_TRY(issueAll({memory, staging.get()}, /*isCapturing=*/false, trace ? &*timeline : nullptr));
  MF_TRY(awaitFlights(flights.size()));
  MF_TRY(gpu.synchronize(gpu.computeStream()));
  return trace ? timeline->addTo(*trace) : Status();
}

Expected<Owned<CUgraphExec>> LaneProgram::capture(std::span<const DeviceMemory> memory) {
  if (commands.empty())
    return Owned<CUgraphExec>();
  constexpr std::string_view kAction = "making a CUDA graph (which --no-graphs turns off)";
  const Driver &driver = gpu.driver;
  CUstream stream = gpu.computeStream();
  // The global mode would forbid other threads to allocate meanwhile.
  MF_TRY(driver.check(driver.streamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                      kAction));
  Status issued = issueAll({memory, staging.get()}, /*isCapturing=*/true, nullptr);
  CUgraph captured = nullptr;
  CUresult ended = driver.streamEndCapture(stream, &captured);
  Owned<CUgraph> graph = gpu.own(captured, driver.graphDestroy);
  if (!issued.ok())
    return issued.error().at(std::string(kAction));
  MF_TRY(driver.check(ended, kAction));

  CUgraphExec instance = nullptr;
  MF_TRY(
      driver.check(driver.graphInstantiate(&instance, captured, graphFlagsFor(driver)), kAction));
  Owned<CUgraphExec> result = gpu.own(instance, driver.graphExecDestroy);
  // Otherwise the first launch would allocate, while the peers' collectives already wait.
  MF_TRY(driver.check(driver.graphUpload(instance, stream), kAction));
  MF_TRY(gpu.synchronize(stream));
  return result;
}

Status LaneProgram::replay(CUgraphExec graph) {
  if (!graph)
    return {};
  CUstream stream = gpu.computeStream();
  MF_TRY(gpu.driver.check(gpu.driver.graphLaunch(graph, stream), "launching a CUDA graph"));
  if (code.communicators && !flights.empty())
    if (Status status = awaitPeers([&] { return gpu.driver.streamQuery(stream); }); !status.ok())
      return status.error().at("a CUDA graph (--no-graphs names the step) on " + gpu.name());
  return gpu.synchronize(stream);
}

Status LaneProgram::issueAll(const RunMemory &memory, bool isCapturing, Timeline *timeline) {
  // How many flights must have ended before the next command, for the sake of kMaxLead; and how
  // many the compute stream has been made to wait for.
  size_t overdue = 0;
  size_t joined = 0;
  for (size_t index = 0; index < commands.size(); ++index) {
    Command &command = commands[index];
    while (overdue < flights.size() && flights[overdue].command + kMaxLead < index)
      ++overdue;
    if (const auto *wait = std::get_if<Wait>(&command.action))
      joined = std::max(joined, wait->flight + 1);
    // A custom kernel may synchronise its stream, which no deadline could end either.
    bool mayBlock = std::holds_alternative<Custom>(command.action);
    if (!isCapturing)
      MF_TRY(awaitFlights(mayBlock ? std::max(overdue, joined) : overdue));

    nvtxRangePushA(command.step->name.c_str());
    Status status = issue(command, memory, timeline);
    nvtxRangePop();
    if (!status.ok())
      return status.error().at(concat(describeStep(*command.step), " on ", gpu.name()));
  }
  return {};
}

Status LaneProgram::issue(Command &command, const RunMemory &memory, Timeline *timeline) {
  auto timed = [&](CUstream stream, TraceEvent::Kind kind, const auto &work) -> Status {
    if (!timeline)
      return work();
    TraceEvent event = {command.step->name, command.step->location, 0, kind};
    event.position = command.position;
    return timeline->measure(stream, std::move(event), command.devices, work);
  };
  CUstream computing = gpu.computeStream();
  CUstream communicating = gpu.communicationStream();

  if (const auto *compute = std::get_if<Compute>(&command.action))
    return timed(computing, TraceEvent::Kind::Compute, [&] { return launch(*compute, memory); });
  if (auto *custom = std::get_if<Custom>(&command.action)) {
    bindCustomCall(custom->call, *custom->flat, memory.devices[custom->slot]);
    return timed(computing, TraceEvent::Kind::Compute,
                 [&] { return (*custom->kernel)(custom->call); });
  }
  if (const auto *wait = std::get_if<Wait>(&command.action)) {
    const Flight &awaited = flights[wait->flight];
    auto join = [&] { return gpu.wait(computing, awaited.done.get()); };
    return timeline ? timeline->measureStall(commands[awaited.command].position, join) : join();
  }

  const Flight &flight = flights[std::get<Start>(command.action).flight];
  MF_TRY(gpu.record(ready.get(), computing));
  MF_TRY(gpu.wait(communicating, ready.get()));
  MF_TRY(timed(communicating, TraceEvent::Kind::Communication,
               [&] { return flight.communication.issue(gpu, code.communicators, memory); }));
  return gpu.record(flight.done.get(), communicating);
}

Status LaneProgram::launch(const Compute &compute, const RunMemory &memory) {
  buffers.clear();
  for (const MemoryRange &range : compute.flat->buffers)
    buffers.push_back(toDevicePointer(memory.devices[compute.slot].address(range)));
  return code.kernels.launch(compute.flat->kernel, buffers, toDevicePointer(workspace.get()),
                             compute.flat->origins);
}

Status LaneProgram::awaitFlights(size_t end) {
  // Without peers nothing can hang.
  if (!code.communicators)
    return {};
  for (; landed < end; ++landed) {
    const Flight &flight = flights[landed];
    Status status =
        awaitPeers([&] { return gpu.driver.eventQuery(flight.done.get()); }, flight.peers);
    if (!status.ok())
      return status.error().at(
          concat(describeStep(*commands[flight.command].step), " on ", gpu.name()));
  }
  return {};
}

Status LaneProgram::awaitPeers(const std::function<CUresult()> &query,
                               const std::set<int> &peers) const {
  std::string awaited = "the other GPUs";
  if (!peers.empty())
    awaited += " on " + describeSet("rank", peers);
  return code.issuers.await(awaited, [&]() -> Expected<bool> {
    CUresult state = query();
    if (state != CUDA_ERROR_NOT_READY)
      MF_TRY(gpu.driver.check(state, "the work in flight"));
    // NCCL's kernels also end when their communicator fails.
    MF_TRY(code.communicators->poll());
    return state == CUDA_SUCCESS;
  });
}

Status LaneProgram::identifyBuffers(std::span<const DeviceMemory> memory,
                                    std::vector<uint64_t> &ids) const {
  if (!code.communicators || exchangedTensors.empty())
    return {};
  Gpu::Scope scope(gpu);
  for (const Address &tensor : exchangedTensors) {
    CUdeviceptr address = toDevicePointer(RunMemory{memory}[tensor]);
    MF_TRY(gpu.driver.check(gpu.driver.pointerGetAttribute(&ids.emplace_back(),
                                                           CU_POINTER_ATTRIBUTE_BUFFER_ID, address),
                            "finding a tensor's allocation"));
  }
  return {};
}

void LaneProgram::countReceived(std::span<int64_t> bytes) const {
  for (const Flight &flight : flights)
    for (auto [slot, received] : flight.communication.receivedBytes())
      bytes[slot] += received;
}

bool LaneProgram::callsCustomKernels() const {
  return std::ranges::any_of(commands, [](const Command &command) {
    return std::holds_alternative<Custom>(command.action);
  });
}

} // namespace meshfuse::runtime::cuda
