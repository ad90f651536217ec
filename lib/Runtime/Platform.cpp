#include "meshfuse/Runtime/Platform.h"

#include "Backend.h"
#include "MemoryLedger.h"
#include "meshfuse/Runtime/MpiGroup.h"

namespace meshfuse {
namespace {

constexpr int kMaxThreadsPerDevice = 1024;
/// Thirty years, which clocks can still count in nanoseconds.
constexpr std::chrono::duration<double> kLongestTimeout{1e9};

} // namespace

struct Platform::State {
  Target target;
  PlatformOptions options;
  std::unique_ptr<runtime::Backend> backend;
  runtime::MemoryLedger ledger;
};

Expected<Platform> Platform::create(Target target, PlatformOptions options) {
  if (!(options.timeout.count() > 0))
    return Error("the timeout must be positive, but is ", options.timeout.count(), " s");
  options.timeout = std::min(options.timeout, kLongestTimeout);
  if (options.threadsPerDevice < 0 || options.threadsPerDevice > kMaxThreadsPerDevice)
    return Error("a device can have up to ", kMaxThreadsPerDevice, " threads, not ",
                 options.threadsPerDevice);
  if (int launched = MpiGroup::launchedProcesses();
      launched > 1 && !options.processes && !options.alone)
    return Error("this is one of ", launched,
                 " processes that were launched together; set "
                 "PlatformOptions::processes from MpiGroup::join, or PlatformOptions::alone");
  auto state = std::make_shared<State>(target, std::move(options));
  auto *createBackend =
      target == Target::CPU ? runtime::createCpuBackend : runtime::createCudaBackend;
  MF_ASSIGN(state->backend, createBackend(state->options));
  return Platform(std::move(state));
}

Target Platform::target() const { return state->target; }

const PlatformOptions &Platform::options() const { return state->options; }

bool Platform::isLocal(DeviceId device) const { return state->backend->isLocal(device); }

int64_t Platform::allocatedBytes(DeviceId device) const {
  return state->ledger.allocatedBytes()[device];
}

int64_t Platform::allocatedBytes() const {
  int64_t total = 0;
  for (auto [device, bytes] : state->ledger.allocatedBytes())
    total += bytes;
  return total;
}

Status Platform::waitForStream(DeviceId device, void *stream) const {
  if (device < 0 || !isLocal(device))
    return Error("device ", device, " is not one of this process's");
  return state->backend->waitForStream(device, stream);
}

std::optional<int> Platform::gpuOf(DeviceId device) const { return state->backend->gpuOf(device); }

runtime::Backend &Platform::backend() const { return *state->backend; }

runtime::MemoryLedger &Platform::ledger() const { return state->ledger; }

} // namespace meshfuse
