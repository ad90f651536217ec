// Links kernels into the shared object that an executable carries.

#ifndef MESHFUSE_CODEGEN_CPU_LINKER_H
#define MESHFUSE_CODEGEN_CPU_LINKER_H

#include "meshfuse/Support/Error.h"

#include <llvm/TargetParser/Triple.h>

#include <span>
#include <vector>

namespace meshfuse::codegen::cpu {

/// Fails if an object needs any symbol that the C library does not define.
Expected<std::vector<std::byte>> linkSharedObject(std::span<const std::string> objects,
                                                  const llvm::Triple &triple);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_LINKER_H
