// All that a host needs to build or parse a program, compile it and run it. It includes no header
// of MLIR. Link meshfuse::compiler; docs/embedding.md shows the way.

#ifndef MESHFUSE_MESHFUSE_H
#define MESHFUSE_MESHFUSE_H

#include "meshfuse/Compiler/Cache.h"
#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Compiler/ProgramBuilder.h"
#include "meshfuse/runtime.h"

#endif // MESHFUSE_MESHFUSE_H
