// A layer begins before it reads its first weight: a norm takes its mean first. A cut just before
// that read would send both the layer's input and what was made of it.

#include "Plans/NarrowCuts.h"

#include "Plans/OpSizes.h"

#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse::planner {
namespace {

bool isPlaced(Operation *op) {
  return op->hasAttr(attr::kStage) ||
         llvm::any_of(op->getResultTypes(), [](Type type) { return bool(getShardingAttr(type)); });
}

bool readsAny(Operation *op, const DenseSet<Value> &values) {
  return llvm::any_of(op->getOperands(), [&](Value value) { return values.contains(value); });
}

/// Those of the ops that lead up to `first` with which a stage receives the fewest bytes. Only
/// `activations` count, since the rest is made where it is needed.
SmallVector<Operation *> findLeadIn(Operation *first, const DenseSet<Value> &activations) {
  DenseSet<Value> needed(llvm::from_range, first->getOperands());
  auto isSent = [&](Value value) {
    return needed.contains(value) || llvm::any_of(value.getUsers(), [&](Operation *user) {
             return first->isBeforeInBlock(user);
           });
  };
  SmallVector<Operation *> moved;
  size_t bestCount = 0;
  double saved = 0;
  double mostSaved = 0;
  for (Operation *op = first->getPrevNode(); op; op = op->getPrevNode()) {
    if (isPlaced(op) && readsAny(op, activations))
      break;
    auto leadsIn = [&](Value value) {
      return needed.contains(value) && activations.contains(value);
    };
    if (llvm::none_of(op->getResults(), leadsIn))
      continue;
    moved.push_back(op);
    for (Value result : op->getResults())
      saved += isSent(result) ? countBytes(result) : 0;
    for (Value operand : op->getOperands()) {
      saved -= activations.contains(operand) && !isSent(operand) ? countBytes(operand) : 0;
      needed.insert(operand);
    }
    if (saved > mostSaved)
      std::tie(mostSaved, bestCount) = std::pair(saved, moved.size());
  }
  moved.truncate(bestCount);
  return moved;
}

} // namespace

void narrowCuts(func::FuncOp main, const std::vector<ModelTensor> &tensors) {
  DenseSet<Value> activations;
  for (auto [argument, tensor] : llvm::zip_equal(main.getArguments(), tensors))
    if (tensor.kind == ModelTensor::Kind::Input)
      activations.insert(argument);
  uint64_t reached = 0;
  for (Operation &op : main.front()) {
    // Work on weights alone begins no stage, even if the program has given it one.
    if (!readsAny(&op, activations))
      continue;
    activations.insert_range(op.getResults());
    auto stage = op.getAttrOfType<IntegerAttr>(attr::kStage);
    if (!stage || stage.getValue().ule(reached))
      continue;
    reached = stage.getValue().getLimitedValue();
    for (Operation *before : findLeadIn(&op, activations))
      before->setAttr(attr::kStage, stage);
  }
}

} // namespace meshfuse::planner
