// On CPUs a communication does an elementwise kernel beside it while the data moves, and the buffer
// between the two is then neither written nor read. The program emitter decides that; this finds
// the same kernels in the IR.

#ifndef MESHFUSE_LIB_PLANNER_WORKLOADS_TRANSITS_H
#define MESHFUSE_LIB_PLANNER_WORKLOADS_TRANSITS_H

#include "meshfuse/Codegen/Kernel/DeviceClass.h"
#include "meshfuse/Dialect/Ops.h"

namespace meshfuse::planner {

/// Where the memory plan has put `value`; null unless that is in scratch.
BufferAttr getScratchPlace(mlir::Value value);

/// The input or result of `kernel` that is such a buffer on `devices`; null if there is none.
mlir::Value findSkippedBuffer(KernelOp kernel, MeshTable &meshes, codegen::DeviceClass &devices);

/// The skipped buffers of `function` whose scratch memory nothing else uses. The system never backs
/// it with pages. `devices` are class `index`. Each is given as the first value in its memory.
llvm::SmallVector<mlir::Value> findUntouchedBuffers(mlir::func::FuncOp function, MeshTable &meshes,
                                                    codegen::DeviceClass &devices, size_t index);

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_WORKLOADS_TRANSITS_H
