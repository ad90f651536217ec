// The second half of propagation: the size of the blocks in which each dimension is split.

#ifndef MESHFUSE_LIB_TRANSFORMS_SHARDING_UNITS_H
#define MESHFUSE_LIB_TRANSFORMS_SHARDING_UNITS_H

#include "meshfuse/Dialect/Types.h"

namespace meshfuse {

/// Gives the values in `open` the least units with which dimensions that share a factor and their
/// axes are cut at the same places, across calls too. Every value must have a sharding. Function
/// types are left to the caller.
void propagateUnits(mlir::ModuleOp module, MeshTable &meshes,
                    const llvm::DenseSet<mlir::Value> &open);

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_SHARDING_UNITS_H
