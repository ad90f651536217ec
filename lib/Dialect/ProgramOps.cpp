#include "OpSupport.h"

using namespace mlir;

namespace meshfuse {

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getCalleeAttr());
  if (!callee)
    return emitOpError() << "calls " << getCalleeAttr() << ", which is not a function";
  auto check = [&](StringRef what, TypeRange actual, TypeRange declared) -> LogicalResult {
    if (actual.size() != declared.size())
      return emitOpError() << "has " << actual.size() << " " << what << "s, but " << getCalleeAttr()
                           << " has " << declared.size();
    for (auto [index, type, expected] : llvm::enumerate(actual, declared))
      if (!isSameTensor(type, expected))
        return emitOpError() << "has " << type << " as " << what << " " << index << ", but "
                             << getCalleeAttr() << " has " << expected;
    return success();
  };
  return success(succeeded(check("argument", getOperandTypes(), callee.getArgumentTypes())) &&
                 succeeded(check("result", getResultTypes(), callee.getResultTypes())));
}

LogicalResult CustomCallOp::verify() {
  if (getKernel().empty() || getOutputs().empty())
    return emitOpError("needs the name of a kernel, and at least one result");
  if (StringAttr factors = getFactorsAttr())
    return ShardingRule::fromEquation(*this, factors);
  return success();
}

ShardingRule CustomCallOp::getShardingRule() {
  ShardingRule whole = ShardingRule::whole(*this);
  StringAttr factors = getFactorsAttr();
  return factors ? ShardingRule::fromEquation(*this, factors).value_or(whole) : whole;
}

SmallVector<int64_t> KernelOp::getMap(unsigned result) {
  return llvm::map_to_vector(cast<ArrayAttr>(getMaps()[result]),
                             [](Attribute dim) { return cast<IntegerAttr>(dim).getInt(); });
}

LogicalResult KernelOp::verifyRegions() {
  Block &body = getRegion().front();
  auto yield = body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError("needs its body to yield values of its result types");
  if (!llvm::equal(body.getArgumentTypes(), getOperandTypes()))
    return emitOpError("needs its body's arguments to have the types of its inputs");
  for (Operation &op : body.without_terminator())
    if (!isa<FusibleOpInterface>(op))
      return op.emitOpError("cannot be part of a kernel");
  if (getMaps().size() != getNumResults())
    return emitOpError() << "needs a map for each of its " << getNumResults() << " results";
  for (OpResult result : getResults())
    if (failed(verifyOnePerDim(*this, "maps", getMap(result.getResultNumber()), result)))
      return failure();
  return success();
}

} // namespace meshfuse
