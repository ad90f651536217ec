// Ops of a host's own dialect inside a program.
//
// Such an op implements ShardingRuleOpInterface, and has no regions and no side effects. It is
// sharded by its rule like any other, and then runs as a custom call to the kernel of its own name,
// such as "demo.scale".

#ifndef MESHFUSE_DIALECT_HOSTOPS_H
#define MESHFUSE_DIALECT_HOSTOPS_H

#include "meshfuse/Dialect/Ops.h"

namespace meshfuse {

inline bool isHostOp(mlir::Operation *op) {
  return !llvm::isa_and_present<MFDialect>(op->getDialect()) &&
         llvm::isa<ShardingRuleOpInterface>(op);
}

} // namespace meshfuse

#endif // MESHFUSE_DIALECT_HOSTOPS_H
