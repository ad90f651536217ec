// The module that a ProgramBuilder fills. Each op is verified as it is added.

#ifndef MESHFUSE_LIB_COMPILER_DRAFT_H
#define MESHFUSE_LIB_COMPILER_DRAFT_H

#include "meshfuse/Compiler/ProgramBuilder.h"
#include "meshfuse/Dialect/Types.h"

#include "mlir/IR/Builders.h"

namespace meshfuse {

/// An op to add. Its results are a guess where its arguments are wrong: the op's verifier then says
/// what is wrong with those.
struct ProgramBuilder::Op {
  /// Without "mf.".
  std::string name;
  Values operands;
  std::vector<Type> results;
  /// Those that are null are left out.
  std::vector<std::pair<llvm::StringRef, mlir::Attribute>> attributes;
};

class ProgramBuilder::Draft {
public:
  Draft();

  /// Unless there has been an error, runs `action` and keeps its error.
  void attempt(const SourceLocation &at, llvm::function_ref<Status()> action);

  mlir::Location locate(const SourceLocation &at);
  void declare(const Mesh &mesh, mlir::Location location);
  mlir::Type convert(ElementType element);
  Expected<mlir::RankedTensorType> convert(const Type &type, mlir::Location location);
  Expected<mlir::TypedAttr> convert(double number, ElementType element);

  mlir::Attribute number(int64_t value) { return builder.getI64IntegerAttr(value); }
  mlir::Attribute list(const Shape &values) { return builder.getDenseI64ArrayAttr(values); }

  Value wrap(mlir::Value value);
  /// Null if `value` is not of this builder.
  mlir::Value find(Value value) const;
  /// Checks that the values are of the function that is being built.
  Expected<llvm::SmallVector<mlir::Value>> unwrap(const Values &values) const;

  Values create(const Op &op, const SourceLocation &at);
  Value addArgument(const std::string &name, const Type &type, Role role, const SourceLocation &at);
  Status addResult(Value value, const std::string &name);
  Status checkInMain() const;

  /// A verified copy, in which `@main` returns the results.
  Expected<mlir::OwningOpRef<mlir::ModuleOp>> finish();

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OpBuilder builder{&context};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp main;
  Status status;
  /// The arguments that still need their update.
  llvm::SetVector<mlir::Value> states;
  /// Those of `@main`, and their attributes.
  llvm::SmallVector<mlir::Value> results;
  llvm::SmallVector<mlir::DictionaryAttr> resultAttributes;

private:
  std::vector<Mesh> meshes;
  llvm::DenseSet<const void *> handles;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_COMPILER_DRAFT_H
