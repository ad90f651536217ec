// Loop kernels as text, for people and tests. docs/compiling.md explains the notation.

#ifndef MESHFUSE_CODEGEN_KERNEL_PRINT_H
#define MESHFUSE_CODEGEN_KERNEL_PRINT_H

#include "meshfuse/Codegen/LoopKernel.h"

#include <string>

namespace meshfuse::codegen {

/// One line for the space, the buffers, and each node and store.
std::string toString(const LoopKernel &kernel);

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_KERNEL_PRINT_H
