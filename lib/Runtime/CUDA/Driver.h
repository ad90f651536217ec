// The functions of the CUDA driver that meshfuse calls, loaded at run time.
//
// cuda.h renames functions from one toolkit to the next, so each entry names the exported symbol
// and the typedef of exactly that version.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_DRIVER_H
#define MESHFUSE_LIB_RUNTIME_CUDA_DRIVER_H

#include "meshfuse/Support/Error.h"

#include <cuda.h>
#include <cudaTypedefs.h>

// clang-format off
/// `X(member, "symbol", type)` for each function of libcuda.so.1. The only attribute of a pointer
/// that is asked for is CU_POINTER_ATTRIBUTE_BUFFER_ID.
#define MF_DRIVER_FUNCTIONS(X)                                                                     \
  X(init,                "cuInit",                       PFN_cuInit_v2000)                         \
  X(driverGetVersion,    "cuDriverGetVersion",           PFN_cuDriverGetVersion_v2020)             \
  X(getErrorName,        "cuGetErrorName",               PFN_cuGetErrorName_v6000)                 \
  X(getErrorString,      "cuGetErrorString",             PFN_cuGetErrorString_v6000)               \
  X(deviceGetCount,      "cuDeviceGetCount",             PFN_cuDeviceGetCount_v2000)               \
  X(deviceGet,           "cuDeviceGet",                  PFN_cuDeviceGet_v2000)                    \
  X(deviceGetName,       "cuDeviceGetName",              PFN_cuDeviceGetName_v2000)                \
  X(deviceGetAttribute,  "cuDeviceGetAttribute",         PFN_cuDeviceGetAttribute_v2000)           \
  X(primaryCtxRetain,    "cuDevicePrimaryCtxRetain",     PFN_cuDevicePrimaryCtxRetain_v7000)       \
  X(primaryCtxRelease,   "cuDevicePrimaryCtxRelease_v2", PFN_cuDevicePrimaryCtxRelease_v11000)     \
  X(ctxPushCurrent,      "cuCtxPushCurrent_v2",          PFN_cuCtxPushCurrent_v4000)               \
  X(ctxPopCurrent,       "cuCtxPopCurrent_v2",           PFN_cuCtxPopCurrent_v4000)                \
  X(memGetInfo,          "cuMemGetInfo_v2",              PFN_cuMemGetInfo_v3020)                   \
  X(memAlloc,            "cuMemAlloc_v2",                PFN_cuMemAlloc_v3020)                     \
  X(memFree,             "cuMemFree_v2",                 PFN_cuMemFree_v3020)                      \
  X(memcpyHtoDAsync,     "cuMemcpyHtoDAsync_v2",         PFN_cuMemcpyHtoDAsync_v3020)              \
  X(memcpyDtoHAsync,     "cuMemcpyDtoHAsync_v2",         PFN_cuMemcpyDtoHAsync_v3020)              \
  X(pointerGetAttribute, "cuPointerGetAttribute",        PFN_cuPointerGetAttribute_v4000)          \
  X(moduleLoadDataEx,    "cuModuleLoadDataEx",           PFN_cuModuleLoadDataEx_v2010)             \
  X(moduleUnload,        "cuModuleUnload",               PFN_cuModuleUnload_v2000)                 \
  X(moduleGetFunction,   "cuModuleGetFunction",          PFN_cuModuleGetFunction_v2000)            \
  X(funcSetAttribute,    "cuFuncSetAttribute",           PFN_cuFuncSetAttribute_v9000)             \
  X(launchKernel,        "cuLaunchKernel",               PFN_cuLaunchKernel_v4000)                 \
  X(streamCreate,        "cuStreamCreateWithPriority",   PFN_cuStreamCreateWithPriority_v5050)     \
  X(streamDestroy,       "cuStreamDestroy_v2",           PFN_cuStreamDestroy_v4000)                \
  X(streamQuery,         "cuStreamQuery",                PFN_cuStreamQuery_v2000)                  \
  X(streamSynchronize,   "cuStreamSynchronize",          PFN_cuStreamSynchronize_v2000)            \
  X(streamWaitEvent,     "cuStreamWaitEvent",            PFN_cuStreamWaitEvent_v3020)              \
  X(streamBeginCapture,  "cuStreamBeginCapture_v2",      PFN_cuStreamBeginCapture_v10010)          \
  X(streamEndCapture,    "cuStreamEndCapture",           PFN_cuStreamEndCapture_v10000)            \
  X(eventCreate,         "cuEventCreate",                PFN_cuEventCreate_v2000)                  \
  X(eventDestroy,        "cuEventDestroy_v2",            PFN_cuEventDestroy_v4000)                 \
  X(eventRecord,         "cuEventRecord",                PFN_cuEventRecord_v2000)                  \
  X(eventQuery,          "cuEventQuery",                 PFN_cuEventQuery_v2000)                   \
  X(eventElapsedTime,    "cuEventElapsedTime",           PFN_cuEventElapsedTime_v2000)             \
  X(graphInstantiate,    "cuGraphInstantiateWithFlags",  PFN_cuGraphInstantiateWithFlags_v11040)   \
  X(graphUpload,         "cuGraphUpload",                PFN_cuGraphUpload_v11010)                 \
  X(graphLaunch,         "cuGraphLaunch",                PFN_cuGraphLaunch_v10000)                 \
  X(graphDestroy,        "cuGraphDestroy",               PFN_cuGraphDestroy_v10000)                \
  X(graphExecDestroy,    "cuGraphExecDestroy",           PFN_cuGraphExecDestroy_v10000)
// clang-format on

namespace meshfuse::runtime::cuda {

struct Driver {
  /// Opens and initialises the driver.
  static Expected<Driver> load();

  /// An error that says `action` failed, and why, unless `result` is a success.
  Status check(CUresult result, std::string_view action) const;
  /// "12.4".
  std::string versionName() const;

#define MF_DECLARE(member, symbol, Type) Type member = nullptr;
  MF_DRIVER_FUNCTIONS(MF_DECLARE)
#undef MF_DECLARE

  /// The newest CUDA that the driver supports: 12040 for 12.4.
  int version = 0;
  int gpuCount = 0;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_DRIVER_H
