#include "Fusion/Spaces.h"

#include "PassSupport.h"

using namespace mlir;

namespace meshfuse::fusion {

SpaceDim SpaceMapper::getDim(Value value, size_t dim) {
  const TensorLayout &layout = meshes.getLayout(value);
  return {layout.shape[dim], layout.sharding.dims[dim]};
}

SmallVector<SpaceDim> SpaceMapper::getReducedDims(Operation *op) {
  ShardingRule rule = cast<ShardingRuleOpInterface>(op).getShardingRule();
  SmallVector<SpaceDim> reduced;
  for (auto [index, dim] : llvm::enumerate(rule.operands[0]))
    if (!dim.isWhole() && rule.factors[dim.factor].kind == Factor::Kind::Reduced)
      reduced.push_back(getDim(op->getOperand(0), index));
  return reduced;
}

SpaceMap SpaceMapper::spanSpace(OpenGroup &group, Value result) {
  group.mesh = meshes.getLayout(result).sharding.mesh;
  SpaceMap map;
  for (size_t dim : llvm::seq(shapeOf(result).size())) {
    SpaceDim spaceDim = getDim(result, dim);
    map.push_back(spaceDim.isSingle() ? -1 : std::ssize(group.space));
    if (!spaceDim.isSingle())
      group.space.push_back(spaceDim);
  }
  return map;
}

bool SpaceMapper::reducesRows(const OpenGroup &group, Operation *op, const SpaceMap &map) {
  SmallVector<int64_t> missing = group.getMissing(map);
  if (!group.hasReduction && missing.empty())
    return true;
  ArrayRef<int64_t> inner = group.hasReduction ? ArrayRef<int64_t>(group.inner) : missing;
  auto isSame = [&](int64_t dim, const SpaceDim &reduced) {
    return group.space[dim].size == reduced.size &&
           group.space[dim].split.axes == reduced.split.axes &&
           group.space[dim].split.matches(reduced.split, reduced.size, group.mesh);
  };
  return (!group.hasReduction || group.isOncePerRow(map)) &&
         std::ranges::equal(inner, getReducedDims(op), isSame);
}

Access SpaceMapper::follow(const OpenGroup &group, OpOperand &operand, const ShardingRule &rule,
                           const Access &access) {
  Operation *op = operand.getOwner();
  std::optional<FusionKind> kind = getFusionKind(op);
  if (kind == FusionKind::Scatter) {
    bool repeats = shapeOf(operand.get()) != shapeOf(op->getOperands().back());
    return {++irregularCount, {}, repeats};
  }
  return kind == FusionKind::Scan || isElementwise(op) ? access
                                                       : followRule(group, operand, rule, access);
}

Access SpaceMapper::followRule(const OpenGroup &group, OpOperand &operand, const ShardingRule &rule,
                               const Access &access) {
  const TensorRule &result = rule.results[0];
  const TensorRule &dims = rule.operands[operand.getOperandNumber()];
  auto find = [](const TensorRule &tensor, int factor) {
    return llvm::find_if(tensor, [&](DimRule dim) { return dim.factor == factor; });
  };
  auto irregular = [&]() -> Access {
    bool repeats = access.irregular ? access.repeats : !group.getMissing(access.map).empty();
    for (DimRule dim : result)
      repeats |= !dim.isWhole() && rule.factors[dim.factor].size > 1 &&
                 find(dims, dim.factor) == dims.end();
    return {++irregularCount, {}, repeats};
  };
  if (access.irregular || !isa<ShardingRuleOpInterface>(operand.getOwner()))
    return irregular();

  Access needed;
  size_t reduced = 0;
  for (auto [index, dim] : llvm::enumerate(dims)) {
    bool isSingle = getDim(operand.get(), index).isSingle();
    Factor::Kind kind = dim.isWhole() ? Factor::Kind::Exchanged : rule.factors[dim.factor].kind;
    const DimRule *same = find(result, dim.factor);
    if (dim.isWhole() && isSingle)
      needed.map.push_back(-1);
    else if (kind == Factor::Kind::Reduced &&
             getFusionKind(operand.getOwner()) == FusionKind::Reduce)
      needed.map.push_back(group.inner[reduced++]);
    else if (kind == Factor::Kind::Parallel && same != result.end() && dim.scale == 1 &&
             same->scale == 1)
      needed.map.push_back(access.map[same - result.begin()]);
    else
      return irregular();
    if (isSingle)
      needed.map.back() = -1;
  }
  return needed;
}

} // namespace meshfuse::fusion
