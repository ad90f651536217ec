// Turns a LoopKernel into the functions of its launches.

#ifndef MESHFUSE_CODEGEN_CPU_KERNELEMITTER_H
#define MESHFUSE_CODEGEN_CPU_KERNELEMITTER_H

#include "Processor.h"

#include "meshfuse/Codegen/LoopKernel.h"
#include "meshfuse/Executable/Kernel.h"

#include <mlir/IR/Builders.h>

namespace meshfuse::codegen::cpu {

/// Inserts one `CpuKernelFunction` for each launch, with symbols that begin with `name`.
GeneratedKernel emitKernel(mlir::ImplicitLocOpBuilder &builder, const std::string &name,
                           const LoopKernel &kernel, const Processor &processor);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_KERNELEMITTER_H
