// Carries out the plan that SharedMemoryPlan.h explains.

#include "CPU/SharedMemoryPlan.h"
#include "CPU/Tiles.h"
#include "CPU/Transport.h"
#include "meshfuse/Support/Text.h"

#include <cstring>

namespace meshfuse::runtime::cpu {
namespace {

/// Added to a device's progress, it ends every wait for that device.
constexpr uint32_t kBeyondAllMarks = uint32_t{1} << 30;
static_assert(2 * kMaxFlatSteps < kBeyondAllMarks);

constexpr int64_t kLineBytes = 64;

/// Begins to take the cache lines of `count` `bytes` away from the cores that have read them.
void prefetchForWriting(const std::byte *bytes, int64_t count) {
  for (int64_t offset = 0; offset < count; offset += kLineBytes)
#if defined(__x86_64__)
    // For the baseline processor, the builtin would ask for the line only to read it.
    asm volatile("prefetchw %0" : : "m"(bytes[offset]));
#else
    __builtin_prefetch(&bytes[offset], 1);
#endif
}

class SharedMemoryTransport final : public LocalTransport {
public:
  SharedMemoryTransport(const Executable &executable, const Kernels &kernels,
                        std::span<const DeviceProgram> devices,
                        std::chrono::duration<double> timeout)
      : executable(executable), kernels(kernels), devices(devices),
        plans(planSharedMemory(executable, devices)), timeout(timeout), endpoints(devices.size()) {
    for (const DevicePlan &plan : plans)
      outboxes.emplace_back(plan.outboxBytes / kPostAlignment);
  }

  void beginRun(std::span<const DeviceMemory> runMemory) override {
    // Whatever is written here, every other thread must fetch again before it can begin.
    if (memory.data() != runMemory.data())
      memory = runMemory;
    if (aborted)
      aborted = false;
    for (Endpoint &endpoint : endpoints)
      endpoint.progress.reset();
  }

  Status enterStep(size_t device, size_t step, const Crew &crew,
                   std::vector<Period> *blocked) override {
    if (step == 0)
      endpoints[device].begin();
    for (const Phase &phase : plans[device].steps[step]) {
      bool isTimed = blocked && !phase.condition.devices.empty();
      Clock::time_point begin = isTimed ? Clock::now() : Clock::time_point();
      MF_TRY(await(device, phase.condition, crew));
      if (isTimed)
        blocked->push_back({begin, Clock::now()});
      for (const Move &move : phase.moves)
        perform(device, move, Reading::Posts, crew);
      // By now the peers have moved on, and the kernels that follow hide the wait for the lines.
      if (!phase.moves.empty())
        prepareNextPost(device);
      for (size_t count = 0; count < phase.postCount; ++count)
        post(device);
      if (Endpoint &self = endpoints[device]; phase.passed != 0)
        self.progress.add(phase.passed - std::exchange(self.passed, phase.passed));
    }
    return checkNotAborted();
  }

  void takeTurn(size_t device, size_t step, int round, const Crew &crew) override {
    if (step == 0 && round == 0)
      endpoints[device].begin();
    for (const Phase &phase : plans[device].steps[step])
      for (const Move &move : phase.moves)
        if (round == (move.pull->stage == Pull::Stage::FromTargets ? 1 : 0))
          perform(device, move, Reading::Originals, crew);
  }

  bool carries(size_t device, size_t step) const override { return plans[device].isCarried[step]; }

  void abortRun() override {
    aborted = true;
    for (Endpoint &endpoint : endpoints)
      endpoint.progress.add(kBeyondAllMarks);
  }

  int64_t receivedBytes(size_t device) const override { return endpoints[device].receivedBytes; }

private:
  /// Devices that take turns post nothing.
  enum class Reading : uint8_t { Posts, Originals };

  struct alignas(kPostAlignment) OutboxUnit {
    std::array<std::byte, kPostAlignment> bytes;
  };

  struct Endpoint {
    void begin() {
      passed = 0;
      postsMade = 0;
      receivedBytes = 0;
    }

    Counter progress;
    /// The rest is for the device's own thread.
    Mark passed = 0;
    size_t postsMade = 0;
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
      if (progress.isAboutToReach(condition.mark, crew.cores()))
        continue;
      if (!deadline)
        deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
      if (!crew.await(progress, condition.mark, *deadline))
        return describeStall(device, condition, peer);
    }
    return checkNotAborted();
  }

  Error describeStall(size_t device, const Condition &condition, size_t latePeer) const {
    std::set<DeviceId> late = {devices[latePeer].device};
    for (size_t peer : condition.devices)
      if (!endpoints[peer].progress.hasReached(condition.mark))
        late.insert(devices[peer].device);
    return Error("timed out after ", timeout.count(), " s in ", describeStep(*condition.step),
                 ": device ", devices[device].device, " was waiting for ",
                 describeSet("device", late));
  }

  std::byte *inOutbox(size_t device, int64_t offset) {
    return reinterpret_cast<std::byte *>(outboxes[device].data()) + offset;
  }

  void post(size_t device) {
    Endpoint &self = endpoints[device];
    const auto &[source, offset] = plans[device].posts[self.postsMade++];
    std::memcpy(inOutbox(device, offset), memory[device].address(source), source.bytes);
  }

  void prepareNextPost(size_t device) {
    Endpoint &self = endpoints[device];
    if (self.postsMade == plans[device].posts.size())
      return;
    const auto &[source, offset] = plans[device].posts[self.postsMade];
    prefetchForWriting(inOutbox(device, offset), source.bytes);
  }

  void perform(size_t device, const Move &move, Reading reading, const Crew &crew) {
    Endpoint &self = endpoints[device];
    const Pull &pull = *move.pull;
    int64_t bytes = pull.loop.bytes();
    self.sources.clear();
    for (const auto &[sender, range, posted] : move.sources) {
      void *source = posted && reading == Reading::Posts ? inOutbox(sender, *posted)
                                                         : memory[sender].address(range);
      self.sources.push_back(static_cast<std::byte *>(source) + pull.sourceOffset);
      self.receivedBytes += sender == device ? 0 : bytes;
    }
    auto *target =
        static_cast<std::byte *>(memory[device].address(move.target)) + pull.targetOffset;
    int64_t touched = bytes * (std::ssize(move.sources) + 1);
    Stores stores = storesFor(move.target.bytes);
    if (!move.producer && !move.consumer)
      return crew.share(pull.loop.size(), touched, [&](Interval part) {
        pull.loop.reduce(move.reduction, target, self.sources, part, stores);
      });

    TiledMove tiled{pull.loop, move.reduction, target, self.sources, {}, {}, stores};
    int64_t width = byteWidth(pull.loop.elementType());
    if (move.producer)
      tiled.producer = bind(*move.producer, move.sources[0].device, pull.sourceOffset / width);
    if (move.consumer)
      tiled.consumer = bind(*move.consumer, device, pull.targetOffset / width);
    crew.share(pull.loop.size(), touched, [&](Interval part) { tiled.perform(part); });
  }

  /// The tile kernel of a step of `device`, for a block that begins at element `first`.
  TileKernel bind(const FlatStep &step, size_t device, int64_t first) const {
    const Transit &transit = *transitOf(step);
    const auto &compute = std::get<FlatCompute>(step.action);
    TileKernel tile{kernels.tileFunction(transit), {}, compute.inputCount, transit.buffer};
    for (size_t index = 0; index < compute.buffers.size(); ++index) {
      int64_t width =
          executable.kernels[transit.tileKernel].bufferBytes[index] / Transit::kTileElements;
      auto *base = static_cast<std::byte *>(memory[device].address(compute.buffers[index]));
      tile.buffers[index] = {base + first * width, width};
    }
    return tile;
  }

  const Executable &executable;
  const Kernels &kernels;
  std::span<const DeviceProgram> devices;
  std::vector<DevicePlan> plans;
  std::chrono::duration<double> timeout;
  std::vector<Endpoint> endpoints;
  std::vector<std::vector<OutboxUnit>> outboxes;
  std::span<const DeviceMemory> memory;
  std::atomic<bool> aborted = false;
};

} // namespace

std::unique_ptr<LocalTransport> createSharedMemoryTransport(const Executable &executable,
                                                            const Kernels &kernels,
                                                            std::span<const DeviceProgram> devices,
                                                            std::chrono::duration<double> timeout) {
  return std::make_unique<SharedMemoryTransport>(executable, kernels, devices, timeout);
}

} // namespace meshfuse::runtime::cpu
