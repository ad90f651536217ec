// Builds mf ops, and works out their result types.

#ifndef MESHFUSE_DIALECT_TENSORBUILDER_H
#define MESHFUSE_DIALECT_TENSORBUILDER_H

#include "meshfuse/Dialect/Types.h"

namespace meshfuse {

/// Results have no sharding, unless a whole type is given for them. Operands must fit the op.
class TensorBuilder {
public:
  TensorBuilder(mlir::OpBuilder &builder, mlir::Location location)
      : builder(builder), location(location) {}

  template <typename OpT, typename... Arguments>
  mlir::Value create(mlir::Type type, Arguments &&...arguments) {
    return OpT::create(builder, location, type, std::forward<Arguments>(arguments)...);
  }

  /// An op whose operands and result are all the same tensor.
  template <typename OpT, typename... Values>
  mlir::Value apply(mlir::Value first, Values... rest) {
    return create<OpT>(withSharding(first.getType(), {}), first, rest...);
  }

  mlir::Value splat(mlir::Type type, mlir::TypedAttr element);
  /// `value` everywhere in a float tensor like `like`.
  mlir::Value splatLike(mlir::Value like, double value);
  mlir::Value iota(llvm::ArrayRef<int64_t> shape, mlir::Type element, int64_t dim);

  mlir::Value compare(Predicate predicate, mlir::Value lhs, mlir::Value rhs);
  mlir::Value select(mlir::Value condition, mlir::Value onTrue, mlir::Value onFalse);
  /// These two return `input` if it has that element type or shape already.
  mlir::Value cast(mlir::Value input, mlir::Type element);
  mlir::Value reshape(mlir::Value input, llvm::ArrayRef<int64_t> shape);
  mlir::Value broadcast(mlir::Value input, llvm::ArrayRef<int64_t> dims,
                        llvm::ArrayRef<int64_t> shape);

  mlir::Value reduce(Combiner kind, mlir::Value input, llvm::ArrayRef<int64_t> dims);
  /// Undoes the change of shape of a reduction of `like` over `dim`.
  mlir::Value expand(mlir::Value reduced, int64_t dim, mlir::Value like);
  mlir::Value einsum(llvm::StringRef equation, mlir::Value lhs, mlir::Value rhs,
                     mlir::Type element);

private:
  mlir::OpBuilder &builder;
  mlir::Location location;
};

} // namespace meshfuse

#endif // MESHFUSE_DIALECT_TENSORBUILDER_H
