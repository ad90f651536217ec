// One GPU's context and streams, and the driver's objects that live in that context.

#include "CUDA/Gpu.h"

#include <charconv>

namespace meshfuse::runtime::cuda {
namespace {

/// The driver clamps this to its most urgent priority. Peers wait for a communication's kernels, so
/// those must not queue behind the blocks of a long computation.
constexpr int kUrgent = -100;

std::string mebibytes(size_t bytes) { return concat((bytes + (1 << 20) - 1) >> 20, " MiB"); }

} // namespace

// Where the push fails, so does the next call that needs the context, and that one is reported.
Gpu::Scope::Scope(const Gpu &gpu)
    : driver(gpu.driver), pushed(driver.ctxPushCurrent(gpu.context.get()) == CUDA_SUCCESS) {}

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed)
    driver.ctxPopCurrent(&popped);
}

Expected<std::unique_ptr<Gpu>> Gpu::open(const Driver &driver, int ordinal) {
  std::unique_ptr<Gpu> gpu(new Gpu(driver));
  CUdevice device = 0;
  MF_TRY(driver.check(driver.deviceGet(&device, ordinal), concat("finding GPU ", ordinal)));
  MF_TRY(gpu->describe(device, ordinal));

  CUcontext context = nullptr;
  MF_TRY(driver.check(driver.primaryCtxRetain(&context, device), "opening " + gpu->name()));
  gpu->context = {context, [&driver, device](CUcontext) { driver.primaryCtxRelease(device); }};

  Scope scope(*gpu);
  MF_ASSIGN(gpu->compute, gpu->createStream(0));
  MF_ASSIGN(gpu->communication, gpu->createStream(kUrgent));
  MF_ASSIGN(gpu->host, gpu->createStream(0));
  return gpu;
}

Status Gpu::describe(CUdevice device, int ordinal) {
  std::array<char, 256> model{};
  int major = 0;
  int minor = 0;
  for (CUresult result :
       {driver.deviceGetName(model.data(), model.size() - 1, device),
        driver.deviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        driver.deviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)})
    MF_TRY(driver.check(result, concat("asking about GPU ", ordinal)));
  description = concat("GPU ", ordinal, " (", model.data(), ")");
  capability = major * 10 + minor;
  return {};
}

Expected<Owned<CUstream>> Gpu::createStream(int priority) const {
  CUstream stream = nullptr;
  MF_TRY(driver.check(driver.streamCreate(&stream, CU_STREAM_NON_BLOCKING, priority),
                      "creating a stream on " + name()));
  return own(stream, driver.streamDestroy);
}

Status Gpu::checkArchitecture(const std::string &arch) const {
  int needed = 0;
  if (arch.starts_with("sm_"))
    std::from_chars(arch.data() + 3, arch.data() + arch.size(), needed);
  if (needed == 0)
    return Error("the executable's architecture, \"", arch, "\", is not a GPU's, such as sm_80");
  // The suffix "a" ties code to one architecture; all other PTX also runs on newer ones.
  if (arch.ends_with('a') ? capability == needed : capability >= needed)
    return {};
  return Error("the executable is compiled for ", arch, ", but ", name(), " is sm_", capability,
               "; compile it with --arch sm_", capability);
}

Status Gpu::checkRoom(int64_t bytes) const {
  size_t free = 0;
  size_t total = 0;
  MF_TRY(driver.check(driver.memGetInfo(&free, &total), "asking for the memory of " + name()));
  if (static_cast<size_t>(bytes) <= free)
    return {};
  return Error("not enough memory on ", name(), ": ", mebibytes(bytes), " are needed, and ",
               free >> 20, " MiB of ", mebibytes(total), " are free");
}

Expected<Owned<void *>> Gpu::allocate(int64_t bytes) const {
  if (bytes == 0)
    return Owned<void *>();
  CUdeviceptr address = 0;
  if (CUresult result = driver.memAlloc(&address, bytes); result != CUDA_SUCCESS) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
      MF_TRY(checkRoom(bytes));
    return driver.check(result, concat("allocating ", bytes, " bytes on ", name())).error();
  }
  return own(toPointer(address), [this](void *memory) { driver.memFree(toDevicePointer(memory)); });
}

Expected<Owned<CUevent>> Gpu::createEvent(unsigned flags) const {
  CUevent event = nullptr;
  MF_TRY(driver.check(driver.eventCreate(&event, flags), "creating an event"));
  return own(event, driver.eventDestroy);
}

Expected<Owned<CUmodule>> Gpu::loadModule(const std::string &ptx) const {
  std::array<char, 2048> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values = {log.data(), toPointer(log.size() - 1)};
  CUmodule module = nullptr;
  CUresult result =
      driver.moduleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(), values.data());
  if (result == CUDA_SUCCESS)
    return own(module, driver.moduleUnload);
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    return Error("the NVIDIA driver supports CUDA ", driver.versionName(),
                 ", which is too old for the kernels' PTX; update the driver, or compile for an "
                 "older --arch");
  return Error(driver.check(result, "loading kernels on " + name()).error().message(),
               log.front() ? "\n" : "", log.data());
}

Expected<CUfunction> Gpu::findFunction(CUmodule module, const std::string &symbol) const {
  CUfunction function = nullptr;
  MF_TRY(driver.check(driver.moduleGetFunction(&function, module, symbol.c_str()),
                      "finding the kernel " + symbol));
  return function;
}

Status Gpu::wait(CUstream stream, CUevent event) const {
  return driver.check(driver.streamWaitEvent(stream, event, 0), "ordering two streams");
}

Status Gpu::record(CUevent event, CUstream stream) const {
  return driver.check(driver.eventRecord(event, stream), "recording an event");
}

Status Gpu::synchronize(CUstream stream) const {
  Status status = driver.check(driver.streamSynchronize(stream), "the work in flight");
  return status.ok() ? status : status.error().at(name());
}

} // namespace meshfuse::runtime::cuda
