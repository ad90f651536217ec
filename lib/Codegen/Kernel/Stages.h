// The parts of `lowerKernel` that have files of their own.

#ifndef MESHFUSE_LIB_CODEGEN_KERNEL_STAGES_H
#define MESHFUSE_LIB_CODEGEN_KERNEL_STAGES_H

#include "meshfuse/Codegen/Kernel/LowerKernel.h"

namespace meshfuse::codegen {

/// The value inside `kernel` that becomes result `index`.
inline mlir::Value getYielded(KernelOp kernel, unsigned index) {
  return kernel.getBody()->getTerminator()->getOperand(index);
}

/// None unless the library of `target` can run the whole body, and is worth calling.
std::optional<ProductKernel> matchProduct(KernelOp kernel, DeviceClass &devices, Target target);

/// Any body without attention, on a class that holds part of a result.
Expected<LoweredKernel> lowerToLoops(KernelOp kernel, DeviceClass &devices,
                                     llvm::ArrayRef<SharedBuffer> shared);

/// The nodes that the stores need, ascending.
std::vector<NodeId> getLiveNodes(const LoopKernel &kernel);

/// Takes a kernel as it was built to the form that LoopKernel promises, and drops the `origins`
/// that it does not use.
void simplify(LoopKernel &kernel, std::vector<Origin> &origins);

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_KERNEL_STAGES_H
