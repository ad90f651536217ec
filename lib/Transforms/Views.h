// Looks through the ops that leave each device's bytes as they are.

#ifndef MESHFUSE_LIB_TRANSFORMS_VIEWS_H
#define MESHFUSE_LIB_TRANSFORMS_VIEWS_H

#include "PassSupport.h"

namespace meshfuse {

/// The value that `value` is a view of, or else itself.
inline mlir::Value skipViews(mlir::Value value) {
  while (getFusionKind(value.getDefiningOp()) == FusionKind::View)
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_VIEWS_H
