// The CPU that kernels are compiled for.

#ifndef MESHFUSE_CODEGEN_CPU_PROCESSOR_H
#define MESHFUSE_CODEGEN_CPU_PROCESSOR_H

#include "meshfuse/Support/Error.h"

#include <llvm/Target/TargetMachine.h>

namespace meshfuse::codegen::cpu {

struct Processor {
  llvm::Triple triple;
  /// LLVM's name for it. It tunes the code, and adds no instructions.
  std::string name;
  /// All that the code may use beyond the architecture's baseline.
  std::vector<std::string> features;

  bool has(std::string_view feature) const;
  bool isX86() const { return triple.isX86(); }
  bool hasFma() const { return !isX86() || has("fma"); }
  int64_t vectorBytes() const;

  Expected<std::unique_ptr<llvm::TargetMachine>> createMachine() const;
};

/// The x86-64 or AArch64 processor that LLVM calls `arch`; this host's if it is empty.
Expected<Processor> findProcessor(const std::string &arch);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_PROCESSOR_H
