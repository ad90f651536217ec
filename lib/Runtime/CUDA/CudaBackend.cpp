// The CUDA backend's entry: this process's GPUs, their memory, and the checks before a load.

#include "CUDA/Code.h"
#include "meshfuse/Support/Memory.h"

namespace meshfuse::runtime {
namespace cuda {
namespace {

class CudaBackend final : public Backend {
public:
  CudaBackend(PlatformOptions options, const Driver &driver)
      : options(std::move(options)), driver(driver) {}

  bool isLocal(DeviceId device) const override { return cuda::isLocal(options, device); }
  std::optional<int> gpuOf(DeviceId device) const override { return cuda::gpuOf(options, device); }
  bool sharesHostMemory() const override { return false; }

  Status checkCapacity(const std::map<DeviceId, int64_t> &bytes) override {
    std::vector<DeviceId> devices;
    for (const auto &entry : bytes)
      devices.push_back(entry.first);
    MF_TRY(checkGpuCount(options, devices, driver.gpuCount));
    std::map<const Gpu *, int64_t> totals;
    for (auto [device, demand] : bytes) {
      MF_ASSIGN(const Gpu *gpu, open(device));
      totals[gpu] = addSizes(totals[gpu], demand);
    }
    for (auto [gpu, total] : totals) {
      Gpu::Scope scope(*gpu);
      MF_TRY(gpu->checkRoom(total));
    }
    return {};
  }

  Expected<void *> allocate(DeviceId device, int64_t bytes) override {
    MF_ASSIGN(const Gpu *gpu, open(device));
    Gpu::Scope scope(*gpu);
    MF_ASSIGN(Owned<void *> memory, gpu->allocate(bytes));
    return memory.release();
  }

  void release(DeviceId device, void *memory, int64_t) override {
    turns.whenIdle([this, gpu = *open(device), memory] {
      Gpu::Scope scope(*gpu);
      driver.memFree(toDevicePointer(memory));
    });
  }

  Status upload(DeviceId device, void *target, const void *source, int64_t bytes) override {
    return copy(device, [&](CUstream stream) {
      return driver.memcpyHtoDAsync(toDevicePointer(target), source, bytes, stream);
    });
  }

  Status download(DeviceId device, void *target, const void *source, int64_t bytes) override {
    return copy(device, [&](CUstream stream) {
      return driver.memcpyDtoHAsync(target, toDevicePointer(source), bytes, stream);
    });
  }

  Status waitForStream(DeviceId device, void *stream) override {
    MF_ASSIGN(const Gpu *gpu, open(device));
    // Another thread's run may be capturing the compute stream.
    std::lock_guard turn(turns);
    Gpu::Scope scope(*gpu);
    MF_ASSIGN(Owned<CUevent> event, gpu->createEvent());
    MF_TRY(gpu->record(event.get(), static_cast<CUstream>(stream)));
    // Each communication waits for the compute stream.
    MF_TRY(gpu->wait(gpu->computeStream(), event.get()));
    return gpu->wait(gpu->hostStream(), event.get());
  }

  Expected<std::unique_ptr<LoadedCode>> load(const Executable &executable,
                                             const CustomKernels &customKernels) override {
    Placement placement(options, executable);
    MF_TRY(checkGpuCount(options, placement.devices(), driver.gpuCount));
    std::vector<const Gpu *> used;
    for (const Lane &lane : placement.lanes()) {
      if (!isLocal(lane.devices.front()))
        continue;
      MF_ASSIGN(used.emplace_back(), open(lane.devices.front()));
      MF_TRY(used.back()->checkArchitecture(executable.arch));
    }
    auto code = std::make_unique<Code>(options, turns, executable, customKernels,
                                       std::move(placement), used);
    MF_TRY([&] {
      std::lock_guard turn(turns);
      return code->connect();
    }());
    return code;
  }

private:
  /// The GPU of `device`, which is opened at its first use.
  Expected<const Gpu *> open(DeviceId device) {
    MF_TRY(checkGpuCount(options, {&device, 1}, driver.gpuCount));
    int ordinal = cuda::gpuOf(options, device);
    std::lock_guard lock(mutex);
    std::unique_ptr<Gpu> &gpu = gpus[ordinal];
    if (!gpu) {
      MF_ASSIGN(gpu, Gpu::open(driver, ordinal));
    }
    return gpu.get();
  }

  /// A copy from pageable memory can return before it is complete, even one that is not "async".
  Status copy(DeviceId device, const std::function<CUresult(CUstream)> &enqueue) {
    MF_ASSIGN(const Gpu *gpu, open(device));
    Gpu::Scope scope(*gpu);
    MF_TRY(driver.check(enqueue(gpu->hostStream()), "copying between the host and a GPU"));
    return gpu->synchronize(gpu->hostStream());
  }

  const PlatformOptions options;
  const Driver driver;
  Turns turns;
  /// Guards `gpus`.
  std::mutex mutex;
  std::map<int, std::unique_ptr<Gpu>> gpus;
};

} // namespace
} // namespace cuda

Expected<std::unique_ptr<Backend>> createCudaBackend(const PlatformOptions &options) {
  for (int gpu : options.gpus)
    if (gpu < 0)
      return Error("there is no GPU ", gpu, "; GPUs count from 0");
  MF_ASSIGN(cuda::Driver driver, cuda::Driver::load());
  return std::make_unique<cuda::CudaBackend>(options, driver);
}

} // namespace meshfuse::runtime
