// The back halves of code generation: from kernels as plain values to machine code or PTX.

#ifndef MESHFUSE_CODEGEN_BACKEND_H
#define MESHFUSE_CODEGEN_BACKEND_H

#include "meshfuse/Codegen/LoopKernel.h"
#include "meshfuse/Executable/Kernel.h"
#include "meshfuse/Support/Error.h"

#include <cstddef>
#include <span>

namespace meshfuse::codegen {

struct KernelRequest {
  /// A unique C identifier. The symbols of its launches begin with it.
  std::string name;
  std::variant<LoopKernel, AttentionKernel> kernel;
};

struct BackendOptions {
  /// An LLVM CPU name or a GPU such as "sm_90". Empty means this host's CPU, or "sm_80".
  std::string arch;
  /// A folder, which exists, to write each kernel's `*.s` or `*.ptx` to. Empty for none.
  std::string dumpDirectory;
};

/// The fields of the same names in `Executable`, and one kernel for each request.
struct GeneratedCode {
  std::string arch;
  std::vector<std::string> features;
  std::vector<std::byte> code;
  std::vector<GeneratedKernel> kernels;
};

/// Both may be called from several threads at once.
Expected<GeneratedCode> generateCpuCode(std::span<const KernelRequest> requests,
                                        const BackendOptions &options);
Expected<GeneratedCode> generateCudaCode(std::span<const KernelRequest> requests,
                                         const BackendOptions &options);

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_BACKEND_H
