// The unsharded sizes by which plans are cut and estimated, before any pass has run.

#ifndef MESHFUSE_LIB_PLANNER_PLANS_OPSIZES_H
#define MESHFUSE_LIB_PLANNER_PLANS_OPSIZES_H

#include "meshfuse/Dialect/Ops.h"
#include "meshfuse/Dialect/Types.h"

namespace meshfuse::planner {

inline double countBytes(mlir::Value value) {
  return static_cast<double>(elementCount(shapeOf(value)) * byteWidth(elementTypeOf(value)));
}

/// The operations of a product or an attention, with a multiply-add as two; 0 for any other op.
inline double countProductFlops(mlir::Operation *op) {
  if (auto product = llvm::dyn_cast<EinsumOp>(op)) {
    double flops = 2;
    for (const Factor &factor : product.getShardingRule().factors)
      flops *= static_cast<double>(factor.size);
    return flops;
  }
  if (auto attention = llvm::dyn_cast<AttentionOp>(op)) {
    int64_t elements =
        elementCount(shapeOf(attention.getQuery())) + elementCount(shapeOf(attention.getResult()));
    return 2 * static_cast<double>(elements) * static_cast<double>(shapeOf(attention.getKey())[1]);
  }
  return 0;
}

} // namespace meshfuse::planner

#endif // MESHFUSE_LIB_PLANNER_PLANS_OPSIZES_H
