// One scheduled function as a Program.

#ifndef MESHFUSE_LIB_CODEGEN_PROGRAM_PROGRAMEMITTER_H
#define MESHFUSE_LIB_CODEGEN_PROGRAM_PROGRAMEMITTER_H

#include "KernelTable.h"
#include "TensorTable.h"

namespace meshfuse::codegen {

/// What the programs of one module share.
struct Emission {
  struct Callee {
    /// An index into `Executable::programs`.
    uint32_t program = 0;
    Signature signature;
  };

  Executable &executable;
  MeshTable &meshes;
  TensorTable tensors;
  KernelTable kernels;
  std::vector<DeviceClass> classes;
  /// The functions so far that can be called.
  llvm::StringMap<Callee> callees;
};

/// Adds the kernels, constants and exchanges that `function` needs to `emission`.
Expected<Program> emitProgram(mlir::func::FuncOp function, const Signature &signature,
                              Emission &emission);

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_PROGRAM_PROGRAMEMITTER_H
