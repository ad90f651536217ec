#include "OpSupport.h"

using namespace mlir;

namespace meshfuse {

ParseResult parseUniformOp(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SMLoc place = parser.getCurrentLocation();
  Type type;
  if (parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  if (auto signature = dyn_cast<FunctionType>(type)) {
    state.addTypes(signature.getResults());
    return parser.resolveOperands(operands, signature.getInputs(), place, state.operands);
  }
  Type result = type;
  if (succeeded(parser.parseOptionalKeyword("to")) && parser.parseType(result))
    return failure();
  state.addTypes(result);
  return parser.resolveOperands(operands, type, state.operands);
}

void printUniformOp(OpAsmPrinter &printer, Operation *op) {
  printer << " " << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : ";
  Type result = op->getResult(0).getType();
  if (llvm::all_of(op->getOperandTypes(), [&](Type type) { return type == result; }))
    printer << result;
  else if (op->getNumOperands() == 1)
    printer << op->getOperand(0).getType() << " to " << result;
  else
    printer.printFunctionalType(op);
}

LogicalResult verifyUniformOp(Operation *op) {
  Type first = op->getOperand(0).getType();
  if (failed(verifySameTensor(op, "the second operand", op->getOperands().back(), first)))
    return failure();
  return verifySameTensor(op, "the result", op->getResult(0), first);
}

LogicalResult CompareOp::verify() {
  if (failed(verifySameTensor(*this, "the second operand", getRhs(), getLhs().getType())))
    return failure();
  return verifyShape(*this, "the result", getResult(), shapeOf(getLhs()));
}

LogicalResult SelectOp::verify() {
  Type type = getOnTrue().getType();
  if (failed(verifyShape(*this, "the condition", getCondition(), shapeOf(getOnTrue()))) ||
      failed(verifySameTensor(*this, "the third operand", getOnFalse(), type)))
    return failure();
  return verifySameTensor(*this, "the result", getResult(), type);
}

LogicalResult CastOp::verify() {
  return verifyShape(*this, "the result", getResult(), shapeOf(getInput()));
}

OpFoldResult CastOp::fold(FoldAdaptor) { return foldToInput(*this); }

} // namespace meshfuse
