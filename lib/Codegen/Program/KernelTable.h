// The kernels of an executable while it is emitted. Equal kernels are one, whichever layer or
// device class asks for them, and their code is generated together at the end.

#ifndef MESHFUSE_LIB_CODEGEN_PROGRAM_KERNELTABLE_H
#define MESHFUSE_LIB_CODEGEN_PROGRAM_KERNELTABLE_H

#include "meshfuse/Codegen/Backend.h"
#include "meshfuse/Codegen/Kernel/LowerKernel.h"

namespace meshfuse::codegen {

class KernelTable {
public:
  /// The index that the kernel will have in `Executable::kernels`; -1 for an empty body.
  int32_t add(LoweredKernel::Body body, std::vector<int64_t> bufferBytes,
              const std::string &stepName);

  /// Fills in the kernels and the code of `executable`, for its target.
  Status generate(Executable &executable, const BackendOptions &options) const;

private:
  struct Entry {
    LoweredKernel::Body body;
    std::vector<int64_t> bufferBytes;
    std::string name;
  };

  std::vector<Entry> entries;
};

/// The ops of `kernel` that do work, each once: "add+gelu_tanh".
std::string describeKernel(KernelOp kernel);

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_PROGRAM_KERNELTABLE_H
