#include "OpSupport.h"

using namespace mlir;

namespace meshfuse {

LogicalResult verifyShape(Operation *op, StringRef what, Value value, ArrayRef<int64_t> expected) {
  if (shapeOf(value) == expected)
    return success();
  return op->emitOpError() << "needs " << what << " to have shape " << toString(expected)
                           << ", but it has " << toString(shapeOf(value));
}

LogicalResult verifyElementType(Operation *op, StringRef what, Value value, Type expected) {
  Type actual = tensorType(value).getElementType();
  if (actual == expected)
    return success();
  return op->emitOpError() << "needs " << what << " to have element type " << expected
                           << ", but it has " << actual;
}

LogicalResult verifySameTensor(Operation *op, StringRef what, Value value, Type like) {
  auto type = cast<RankedTensorType>(like);
  return success(succeeded(verifyShape(op, what, value, type.getShape())) &&
                 succeeded(verifyElementType(op, what, value, type.getElementType())));
}

LogicalResult verifyDims(Operation *op, ArrayRef<int64_t> dims, Value value) {
  int64_t rank = tensorType(value).getRank();
  for (auto [index, dim] : llvm::enumerate(dims)) {
    if (dim < 0 || dim >= rank)
      return op->emitOpError() << "names dimension " << dim << " of a tensor of rank " << rank;
    if (index > 0 && dim <= dims[index - 1])
      return op->emitOpError() << "needs ascending dimensions, but has " << toString(dims);
  }
  return success();
}

LogicalResult verifyOnePerDim(Operation *op, StringRef what, ArrayRef<int64_t> list, Value value) {
  if (list.size() == shapeOf(value).size())
    return success();
  return op->emitOpError() << "needs one of '" << what << "' for each of " << shapeOf(value).size()
                           << " dimensions, but has " << list.size();
}

SmallVector<int64_t> dropDims(ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  SmallVector<int64_t> kept;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    if (!llvm::is_contained(dims, dim))
      kept.push_back(shape[dim]);
  return kept;
}

OpFoldResult foldToInput(Operation *op, bool unchanged) {
  if (unchanged && op->getOperand(0).getType() == op->getResult(0).getType())
    return op->getOperand(0);
  return {};
}

} // namespace meshfuse
