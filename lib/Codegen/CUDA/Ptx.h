// From a kernel's MLIR to PTX, and from the PTX of many kernels to one module.

#ifndef MESHFUSE_CODEGEN_CUDA_PTX_H
#define MESHFUSE_CODEGEN_CUDA_PTX_H

#include "meshfuse/Codegen/Emit/Lowering.h"

#include <span>

namespace meshfuse::codegen::cuda {

struct Gpu {
  /// 90 for "sm_90".
  int number = 0;
  /// The first PTX version that knows it: 78 for 7.8.
  int ptxVersion = 0;

  std::string name() const { return concat("sm_", number); }
};

/// The GPU called `arch`, or the oldest for an empty name. The error lists those that there are.
Expected<Gpu> findGpu(const std::string &arch);

/// A self-contained module with what it uses of libdevice inlined. The names of its variables,
/// other than the shared memory, begin with `name`.
Expected<std::string> compileToPtx(KernelModule &module, const std::string &name, const Gpu &gpu);

/// One module with the kernels of all `modules`, which were compiled for the same GPU.
std::string joinPtx(std::span<const std::string> modules);

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_PTX_H
