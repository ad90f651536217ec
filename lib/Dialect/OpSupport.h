// What the op families share: parts of verifiers, and the syntax of uniform ops.

#ifndef MESHFUSE_LIB_DIALECT_OPSUPPORT_H
#define MESHFUSE_LIB_DIALECT_OPSUPPORT_H

#include "meshfuse/Dialect/Types.h"

namespace meshfuse {

mlir::ParseResult parseUniformOp(mlir::OpAsmParser &parser, mlir::OperationState &state);
void printUniformOp(mlir::OpAsmPrinter &printer, mlir::Operation *op);
mlir::LogicalResult verifyUniformOp(mlir::Operation *op);
mlir::LogicalResult verifyCollectiveOp(mlir::Operation *op);

/// `what` names `value` in the message: "the result".
mlir::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef what, mlir::Value value,
                                llvm::ArrayRef<int64_t> expected);
mlir::LogicalResult verifyElementType(mlir::Operation *op, llvm::StringRef what, mlir::Value value,
                                      mlir::Type expected);
/// That `value` has the shape and the element type of `like`.
mlir::LogicalResult verifySameTensor(mlir::Operation *op, llvm::StringRef what, mlir::Value value,
                                     mlir::Type like);
/// That `dims` ascend and are dimensions of `value`.
mlir::LogicalResult verifyDims(mlir::Operation *op, llvm::ArrayRef<int64_t> dims,
                               mlir::Value value);
/// That the list `what` has an entry for each dimension of `value`.
mlir::LogicalResult verifyOnePerDim(mlir::Operation *op, llvm::StringRef what,
                                    llvm::ArrayRef<int64_t> list, mlir::Value value);

/// `shape` without the dimensions `dims`.
llvm::SmallVector<int64_t> dropDims(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims);

/// The first operand of `op`, if `unchanged` and the result has its very type; otherwise nothing.
mlir::OpFoldResult foldToInput(mlir::Operation *op, bool unchanged = true);

/// The op that defines `value`, if it is an `OpT` and bypassing it drops no sharding.
template <typename OpT>
OpT getUnshardedProducer(mlir::Value value) {
  return getShardingAttr(value.getType()) ? OpT() : value.getDefiningOp<OpT>();
}

} // namespace meshfuse

#endif // MESHFUSE_LIB_DIALECT_OPSUPPORT_H
