// The mf dialect: its attributes, interfaces and ops.

#ifndef MESHFUSE_DIALECT_OPS_H
#define MESHFUSE_DIALECT_OPS_H

#include "meshfuse/Dialect/ShardingRule.h"
#include "meshfuse/Layout/Sharding.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "meshfuse/Layout/Exchange.h"

namespace meshfuse {
class MeshTable;
} // namespace meshfuse

#include "meshfuse/Dialect/Dialect.h.inc"
#include "meshfuse/Dialect/Enums.h.inc"
#include "meshfuse/Dialect/Interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "meshfuse/Dialect/Attributes.h.inc"

#define GET_OP_CLASSES
#include "meshfuse/Dialect/Ops.h.inc"

#endif // MESHFUSE_DIALECT_OPS_H
