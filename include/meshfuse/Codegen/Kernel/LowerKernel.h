// The front half of code generation: one `mf.kernel` on one device class, as a plain value.

#ifndef MESHFUSE_CODEGEN_KERNEL_LOWERKERNEL_H
#define MESHFUSE_CODEGEN_KERNEL_LOWERKERNEL_H

#include "meshfuse/Codegen/Kernel/DeviceClass.h"
#include "meshfuse/Codegen/LoopKernel.h"

namespace meshfuse::codegen {

/// A result of a kernel that has the memory of one of its inputs.
struct SharedBuffer {
  unsigned input = 0;
  unsigned result = 0;
};

struct LoweredKernel {
  /// `std::monostate` if the class has nothing to write.
  using Body = std::variant<std::monostate, LoopKernel, AttentionKernel, ProductKernel>;

  Body body;
  /// The launch arguments.
  std::vector<Origin> origins;
};

/// The values in the input buffers of what `kernel` is lowered to, on every class.
llvm::SmallVector<mlir::Value> getBufferInputs(KernelOp kernel);

/// A product goes to the target's library where that can run it. Fails, with the place of an op, if
/// the kernel breaks the rules of `mf.kernel` or cannot share its buffers as `shared` says.
Expected<LoweredKernel> lowerKernel(KernelOp kernel, DeviceClass &devices, Target target,
                                    llvm::ArrayRef<SharedBuffer> shared);

/// An error whose place is the location of `op`.
Error errorAt(mlir::Operation *op, const std::string &message);

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_KERNEL_LOWERKERNEL_H
