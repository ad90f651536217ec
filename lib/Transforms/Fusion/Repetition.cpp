#include "Fusion/Repetition.h"

#include "PassSupport.h"

using namespace mlir;

namespace meshfuse {
namespace {

/// Counted as a tree, since a kernel may need each branch at other positions.
constexpr unsigned kMaxRepeatedOps = 16;

bool widens(Operation *op) {
  return isa<CastOp>(op) &&
         byteWidth(elementTypeOf(op->getOperand(0))) < byteWidth(elementTypeOf(op->getResult(0)));
}

} // namespace

DenseSet<Operation *> findRepeatableOps(func::FuncOp function) {
  DenseSet<Operation *> repeatable;
  // The size of the expression behind each value that reads nothing larger than a scalar.
  DenseMap<Value, unsigned> sizes;
  auto getSize = [&](Value value) {
    return sizes.lookup_or(value, elementCount(shapeOf(value)) <= 1 ? 0 : kMaxRepeatedOps);
  };
  for (Operation &op : function.getOps()) {
    std::optional<FusionKind> kind = getFusionKind(&op);
    bool isCheap = kind == FusionKind::Elementwise && isElementwise(&op);
    if (!isCheap && kind != FusionKind::View && kind != FusionKind::Indexing)
      continue;
    unsigned size = 1;
    for (Value operand : op.getOperands())
      size += getSize(operand);
    sizes[op.getResult(0)] = std::min(size, kMaxRepeatedOps);
    if (isCheap && (size <= kMaxRepeatedOps || widens(&op)))
      repeatable.insert(&op);
  }
  return repeatable;
}

} // namespace meshfuse
