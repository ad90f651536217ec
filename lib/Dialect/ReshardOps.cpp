// These verifiers see types alone. `verifyProgram` checks the ops against their meshes.

#include "OpSupport.h"

using namespace mlir;

namespace meshfuse {
namespace {

LogicalResult verifyAllSharded(Operation *op) {
  if (llvm::all_of(op->getOperandTypes(), getShardingAttr) &&
      llvm::all_of(op->getResultTypes(), getShardingAttr))
    return success();
  return op->emitOpError("needs a sharding on every operand and result");
}

} // namespace

LogicalResult verifyCollectiveOp(Operation *op) {
  if (op->getNumOperands() == 0 || op->getNumOperands() != op->getNumResults())
    return op->emitOpError("needs at least one source, and a result for each");
  for (auto [source, target] : llvm::zip_equal(op->getOperands(), op->getResults()))
    if (failed(verifySameTensor(op, "the result", target, source.getType())))
      return failure();
  return verifyAllSharded(op);
}

LogicalResult ReshardOp::verify() {
  return verifySameTensor(*this, "the result", getResult(), getInput().getType());
}

OpFoldResult ReshardOp::fold(FoldAdaptor) { return foldToInput(*this); }

LogicalResult LocalSliceOp::verify() { return verifyCollectiveOp(*this); }

LogicalResult ToPartialOp::verify() { return verifyCollectiveOp(*this); }

LogicalResult ReinterpretOp::verify() {
  if (failed(verifyAllSharded(*this)))
    return failure();
  return verifyElementType(*this, "the result", getResult(),
                           tensorType(getInput()).getElementType());
}

LogicalResult ShiftOp::verify() {
  if (failed(verifyAllSharded(*this)) ||
      failed(verifyOnePerDim(*this, "offset", getOffset(), getInput())) ||
      failed(verifyOnePerDim(*this, "offset", getOffset(), getResult())))
    return failure();
  if (getBase() && getBase().getType() != getType())
    return emitOpError("needs its base to have the result's type");
  return verifyElementType(*this, "the result", getResult(),
                           tensorType(getInput()).getElementType());
}

LogicalResult WaitOp::verify() {
  auto start =
      getStarted().empty() ? nullptr : getStarted()[0].getDefiningOp<CommunicationOpInterface>();
  if (!start || !llvm::equal(start->getResults(), getStarted()))
    return emitOpError("needs all the results of one communication, in order");
  if (!llvm::all_of(getStarted(), [](Value value) { return value.hasOneUse(); }))
    return emitOpError("must be the only user of a communication in flight");
  return success();
}

} // namespace meshfuse
