// All that a host needs to load and run executables. Link meshfuse::runtime, which has no LLVM.

#ifndef MESHFUSE_RUNTIME_H
#define MESHFUSE_RUNTIME_H

#include "meshfuse/Executable/Format.h"
#include "meshfuse/Executable/Report.h"
#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/Executor.h"
#include "meshfuse/Runtime/Gather.h"
#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Runtime/TensorFiles.h"

#endif // MESHFUSE_RUNTIME_H
