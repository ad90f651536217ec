// The tensors of an executable, and how the arguments and results of functions reach them.

#ifndef MESHFUSE_LIB_CODEGEN_PROGRAM_TENSORTABLE_H
#define MESHFUSE_LIB_CODEGEN_PROGRAM_TENSORTABLE_H

#include "meshfuse/Dialect/Types.h"
#include "meshfuse/Executable/Executable.h"

namespace meshfuse::codegen {

/// For each argument and result of a function, its index in `space`. A result that aliases an
/// argument has that argument's.
struct Signature {
  Buffer::Space space = Buffer::Space::Parameter;
  std::vector<uint32_t> arguments;
  std::vector<uint32_t> results;
  uint32_t parameterCount = 0;
};

/// The parameters of a callee: its arguments, then the results that alias none.
Signature getCalleeSignature(mlir::func::FuncOp function);

/// Adds to `Executable::tensors`.
class TensorTable {
public:
  TensorTable(Executable &executable, MeshTable &meshes) : executable(executable), meshes(meshes) {}

  /// Also lists the executable's arguments and results.
  Signature addMain(mlir::func::FuncOp main);
  /// Requires `addMain`, and takes what it gave.
  Signature addBind(mlir::func::FuncOp bind, const Signature &main);
  /// Equal constants with equal layouts are stored once.
  uint32_t addConstant(ConstantOp constant);

private:
  uint32_t add(Role role, mlir::Type type, mlir::Location location, mlir::StringAttr name = {});
  /// The tensor behind result `index` of the bind function.
  uint32_t getPrepared(int64_t index, mlir::Type type, mlir::Location location);

  Executable &executable;
  MeshTable &meshes;
  llvm::DenseMap<int64_t, uint32_t> prepared;
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, uint32_t> constants;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_LIB_CODEGEN_PROGRAM_TENSORTABLE_H
