// The driver's functions for memory. They wait for nothing that they need not: a copy touches host
// memory only when its turn comes, and freeing does not wait for the work that uses the memory.

#include "Driver/Machine.h"

#include <cstring>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

/// One side of a copy: a device address, or host memory.
struct Side {
  CUdeviceptr device = 0;
  const void *host = nullptr;

  Verdict map(const Machine &machine, int gpu, size_t bytes, const char *what, int code,
              std::byte *&data) const {
    if (!host)
      return machine.memory.map(gpu, device, bytes, what, code, data);
    data = static_cast<std::byte *>(const_cast<void *>(host));
    return require(!machine.memory.identify(reinterpret_cast<uint64_t>(host)), code, what,
                   " is not host memory");
  }
};

CUresult copy(const char *name, Side to, Side from, size_t bytes, CUstream stream) {
  return driverCall(name, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkCurrentStream(stream));
    if (bytes == 0)
      return {};
    auto run = [=, &machine, gpu = stream->gpu](bool moves) -> Verdict {
      int code = moves ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_INVALID_VALUE;
      std::byte *target = nullptr;
      std::byte *source = nullptr;
      MF_TRY(to.map(machine, gpu, bytes, "the destination", code, target));
      MF_TRY(from.map(machine, gpu, bytes, "the source", code, source));
      MF_TRY(require(target + bytes <= source || source + bytes <= target, code,
                     "the source and the destination overlap"));
      if (moves)
        std::memcpy(target, source, bytes);
      return {};
    };
    MF_TRY(run(false));
    return machine.enqueue(stream,
                           {.name = name, .attempt = [run](uint64_t) { return Step{run(true)}; }});
  });
}

} // namespace

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    *free = machine.memory.freeBytes(Machine::currentGpu());
    *total = machine.settings.memoryBytes;
    return {};
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(machine.checkOutsideCapture());
    MF_TRY(require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "cannot allocate zero bytes"));
    std::optional<uint64_t> allocated = machine.memory.allocate(Machine::currentGpu(), bytes);
    if (!allocated)
      return {CUDA_ERROR_OUT_OF_MEMORY};
    *address = *allocated;
    return {};
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(machine.checkOutsideCapture());
    return machine.memory.free(address);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return copy(__func__, {.device = to}, {.host = from}, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, {.host = to}, {.device = from}, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, {.device = to}, {.device = from}, bytes, stream);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(require(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID, CUDA_ERROR_NOT_SUPPORTED,
                   "attribute ", attribute, " is not emulated"));
    std::optional<uint64_t> number = machine.memory.identify(address);
    if (!number)
      return {CUDA_ERROR_INVALID_VALUE};
    *static_cast<unsigned long long *>(value) = *number + 1;
    return {};
  });
}
