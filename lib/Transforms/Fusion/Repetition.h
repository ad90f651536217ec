// Finds the elementwise ops that cost less to repeat in each kernel than to store.

#ifndef MESHFUSE_LIB_TRANSFORMS_FUSION_REPETITION_H
#define MESHFUSE_LIB_TRANSFORMS_FUSION_REPETITION_H

#include "meshfuse/Dialect/Ops.h"

namespace meshfuse {

/// Casts that widen, and short cheap expressions of generators and scalars.
llvm::DenseSet<mlir::Operation *> findRepeatableOps(mlir::func::FuncOp function);

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_FUSION_REPETITION_H
