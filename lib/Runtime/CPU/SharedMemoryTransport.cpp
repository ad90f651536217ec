// Carries out the plan that SharedMemoryPlan.h explains.

#include "CPU/SharedMemoryPlan.h"
#include "CPU/Transport.h"

namespace meshfuse::runtime::cpu {
namespace {

/// Added to a device's progress, it ends every wait for that device.
constexpr uint32_t kBeyondAllMarks = uint32_t{1} << 30;
static_assert(2 * kMaxFlatSteps < kBeyondAllMarks);

class SharedMemoryTransport final : public Transport {
public:
  SharedMemoryTransport(const Executable &executable, std::span<const DeviceProgram> devices,
                        std::chrono::duration<double> timeout)
      : devices(devices), plans(planSharedMemory(executable, devices)), timeout(timeout),
        endpoints(devices.size()) {}

  void beginRun(std::span<const DeviceMemory> runMemory) override {
    memory = runMemory;
    aborted = false;
    for (Endpoint &endpoint : endpoints) {
      endpoint.progress.reset();
      endpoint.passed = 0;
      endpoint.receivedBytes = 0;
    }
  }

  Status enterStep(size_t device, size_t step, const Crew &crew) override {
    for (const Phase &phase : plans[device].steps[step]) {
      MF_TRY(await(device, phase.condition, crew));
      for (const Move &move : phase.moves)
        perform(device, move, crew);
      if (Endpoint &self = endpoints[device]; phase.passed != 0)
        self.progress.add(phase.passed - std::exchange(self.passed, phase.passed));
    }
    return checkNotAborted();
  }

  void abortRun() override {
    aborted = true;
    for (Endpoint &endpoint : endpoints)
      endpoint.progress.add(kBeyondAllMarks);
  }

  int64_t receivedBytes(size_t device) const override { return endpoints[device].receivedBytes; }

private:
  struct Endpoint {
    Counter progress;
    /// The rest is for the device's own thread.
    Mark passed = 0;
    int64_t receivedBytes = 0;
    std::vector<const std::byte *> sources;
  };

  Status checkNotAborted() const {
    if (aborted)
      return Error("another device failed");
    return {};
  }

  Status await(size_t device, const Condition &condition, const Crew &crew) {
    std::optional<Clock::time_point> deadline;
    for (size_t peer : condition.devices) {
      Counter &progress = endpoints[peer].progress;
      if (progress.hasReached(condition.mark))
        continue;
      if (!deadline)
        deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
      if (!progress.await(condition.mark, crew.cores(), *deadline))
        return describeStall(device, condition, peer);
    }
    return checkNotAborted();
  }

  Error describeStall(size_t device, const Condition &condition, size_t latePeer) const {
    std::string late = concat(devices[latePeer].device);
    const char *noun = "device ";
    for (size_t peer : condition.devices)
      if (peer > latePeer && !endpoints[peer].progress.hasReached(condition.mark)) {
        late += concat(", ", devices[peer].device);
        noun = "devices ";
      }
    return Error("timed out after ", timeout.count(), " s in ", describeStep(*condition.step),
                 ": device ", devices[device].device, " was waiting for ", noun, late);
  }

  void perform(size_t device, const Move &move, const Crew &crew) {
    Endpoint &self = endpoints[device];
    const Pull &pull = *move.pull;
    int64_t bytes = pull.loop.bytes();
    self.sources.clear();
    for (const auto &[sender, range] : move.sources) {
      self.sources.push_back(static_cast<std::byte *>(memory[sender].address(range)) +
                             pull.sourceOffset);
      self.receivedBytes += sender == device ? 0 : bytes;
    }
    auto *target =
        static_cast<std::byte *>(memory[device].address(move.target)) + pull.targetOffset;
    crew.share(pull.loop.size(), bytes * (std::ssize(move.sources) + 1), [&](Interval part) {
      pull.loop.reduce(move.reduction, target, self.sources, part);
    });
  }

  std::span<const DeviceProgram> devices;
  std::vector<DevicePlan> plans;
  std::chrono::duration<double> timeout;
  std::vector<Endpoint> endpoints;
  std::span<const DeviceMemory> memory;
  std::atomic<bool> aborted = false;
};

} // namespace

std::unique_ptr<Transport> createSharedMemoryTransport(const Executable &executable,
                                                       std::span<const DeviceProgram> devices,
                                                       std::chrono::duration<double> timeout) {
  return std::make_unique<SharedMemoryTransport>(executable, devices, timeout);
}

} // namespace meshfuse::runtime::cpu
