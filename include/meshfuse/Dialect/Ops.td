// Every op of the mf dialect.

#ifndef MESHFUSE_DIALECT_OPS_TD
#define MESHFUSE_DIALECT_OPS_TD

include "meshfuse/Dialect/ElementwiseOps.td"
include "meshfuse/Dialect/GeneratorOps.td"
include "meshfuse/Dialect/IndexingOps.td"
include "meshfuse/Dialect/LayoutOps.td"
include "meshfuse/Dialect/ProgramOps.td"
include "meshfuse/Dialect/ReductionOps.td"
include "meshfuse/Dialect/ReshardOps.td"

#endif // MESHFUSE_DIALECT_OPS_TD
