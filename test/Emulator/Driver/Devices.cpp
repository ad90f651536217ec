// The driver's functions for start-up, errors, devices and contexts.

#include "Driver/Machine.h"

#include <algorithm>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

struct ErrorText {
  CUresult code;
  const char *name;
  const char *meaning;
};

#define MF_ERROR(code, meaning)                                                                    \
  ErrorText { CUDA_ERROR_##code, "CUDA_ERROR_" #code, meaning }
constexpr std::array errorTexts = {
    ErrorText{CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    MF_ERROR(INVALID_VALUE, "invalid argument"),
    MF_ERROR(OUT_OF_MEMORY, "out of memory"),
    MF_ERROR(NOT_INITIALIZED, "initialization error"),
    MF_ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    MF_ERROR(INVALID_DEVICE, "invalid device ordinal"),
    MF_ERROR(INVALID_CONTEXT, "invalid device context"),
    MF_ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    MF_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX version is not supported"),
    MF_ERROR(INVALID_HANDLE, "invalid resource handle"),
    MF_ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    MF_ERROR(NOT_FOUND, "named symbol not found"),
    MF_ERROR(NOT_READY, "device not ready"),
    MF_ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    MF_ERROR(LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    MF_ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    MF_ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    MF_ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    MF_ERROR(NOT_SUPPORTED, "operation not supported"),
    MF_ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    MF_ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture"),
    MF_ERROR(STREAM_CAPTURE_MERGE, "operation would merge separate captures"),
    MF_ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not begun on this stream"),
    MF_ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    MF_ERROR(STREAM_CAPTURE_ISOLATION, "dependency on uncaptured work"),
    MF_ERROR(STREAM_CAPTURE_WRONG_THREAD, "capture was begun on another thread"),
    MF_ERROR(CAPTURED_EVENT, "the event was last recorded in a capturing stream"),
};
#undef MF_ERROR

CUresult describe(CUresult code, const char *ErrorText::*field, const char **text) {
  const auto *found = std::ranges::find(errorTexts, code, &ErrorText::code);
  *text = found == errorTexts.end() ? nullptr : found->*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

Verdict checkDevice(const Machine &machine, CUdevice device) {
  MF_TRY(require(machine.initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded"));
  return require(device >= 0 && device < machine.settings.gpuCount, CUDA_ERROR_INVALID_DEVICE,
                 "there is no GPU ", device, " among ", machine.settings.gpuCount);
}

/// A function that concerns a device, and works after a sticky error.
template <typename Body>
CUresult deviceCall(const char *name, CUdevice device, Body body) {
  return libraryCall<CUresult>(name, [&](Machine &machine) -> Verdict {
    MF_TRY(checkDevice(machine, device));
    return body(machine);
  });
}

} // namespace

CUresult cuGetErrorName(CUresult error, const char **text) {
  return describe(error, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  return describe(error, &ErrorText::meaning, text);
}

CUresult cuDriverGetVersion(int *version) {
  *version = Machine::get().settings.driverVersion;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return libraryCall<CUresult>(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.badSettings);
    MF_TRY(require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0"));
    machine.initialized = machine.settings.gpuCount > 0;
    return {machine.initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE};
  });
}

CUresult cuDeviceGetCount(int *count) {
  return deviceCall(__func__, 0, [&](Machine &machine) -> Verdict {
    *count = machine.settings.gpuCount;
    return {};
  });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return deviceCall(__func__, ordinal, [&](Machine &) -> Verdict {
    *device = ordinal;
    return {};
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return deviceCall(__func__, device, [&](Machine &) -> Verdict {
    std::snprintf(name, std::max(length, 0), "emulated GPU");
    return {};
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return deviceCall(__func__, device, [&](Machine &machine) -> Verdict {
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      *value = machine.settings.capability / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      *value = machine.settings.capability % 10;
    else
      return {CUDA_ERROR_NOT_SUPPORTED, concat("attribute ", attribute, " is not emulated")};
    return {};
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return deviceCall(__func__, device, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.scheduler.sticky());
    *context = &machine.contexts.try_emplace(device, CUctx_st{device}).first->second;
    ++(*context)->retained;
    return {};
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return deviceCall(__func__, device, [&](Machine &machine) -> Verdict {
    auto context = machine.contexts.find(device);
    MF_TRY(require(context != machine.contexts.end() && context->second.retained > 0,
                   CUDA_ERROR_INVALID_CONTEXT, "the context is not retained"));
    --context->second.retained;
    return {};
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return deviceCall(__func__, 0, [&](Machine &machine) -> Verdict {
    auto isLive = [&](auto &entry) { return &entry.second == context && context->retained > 0; };
    MF_TRY(require(std::ranges::any_of(machine.contexts, isLive), CUDA_ERROR_INVALID_CONTEXT,
                   "the context is not retained"));
    Machine::contextStack().push_back(context);
    return {};
  });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return deviceCall(__func__, 0, [&](Machine &) -> Verdict {
    std::vector<CUcontext> &stack = Machine::contextStack();
    MF_TRY(require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "no context is current"));
    if (context)
      *context = stack.back();
    stack.pop_back();
    return {};
  });
}
