// A sweep forwards places the ops that have a tag or an operand with a stage, and checks that no
// value flows to an earlier stage. A sweep backwards then moves the other ops to their users.

#include "PassSupport.h"
#include "Training/Stages/Stages.h"
#include "meshfuse/Dialect/Training.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_PLACESTAGES
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

bool isWeight(func::FuncOp function, unsigned argument) {
  return function.getArgAttr(argument, attr::kWeight) ||
         function.getArgAttr(argument, attr::kTrainable);
}

/// `verifyProgram` checks these attributes on `@main`. Inlining has dropped those of small
/// functions.
LogicalResult verifyArgument(func::FuncOp function, BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  for (StringRef name : {attr::kBatch, attr::kTrainable})
    if (function.getArgAttr(index, name) && function.getName() != kMainName)
      return emitError(argument.getLoc())
             << "argument " << index << " of @" << function.getName() << " has '" << name
             << "', which is for the arguments of @main";
  return success();
}

std::optional<int64_t> getTag(Operation *op) {
  auto tag = op->getAttrOfType<IntegerAttr>(attr::kStage);
  return tag ? std::optional(tag.getValue().getLimitedValue(INT64_MAX)) : std::nullopt;
}

/// A program that lists no stages is one stage.
LogicalResult verifyTags(func::FuncOp main, int64_t stages) {
  for (Operation *op : listOps(main))
    if (int64_t tag = getTag(op).value_or(0); tag >= std::max<int64_t>(stages, 1))
      return emitError(op->getLoc())
             << "'" << op->getName() << "' has 'mf.stage' = " << tag << ", but 'mf.pipeline' lists "
             << stages << (stages == 1 ? " stage" : " stages");
  return success();
}

/// What is known of a value in the sweep forwards.
struct Origin {
  std::optional<int64_t> stage;
  /// For a value without a stage: the kinds of argument that it is made from, and their mesh.
  bool hasWeight = false;
  bool hasInput = false;
  const Mesh *mesh = nullptr;

  void merge(const Origin &other) {
    if (other.mesh && (!mesh || (other.hasWeight && !hasWeight)))
      mesh = other.mesh;
    hasWeight |= other.hasWeight;
    hasInput |= other.hasInput;
  }
};

class Placer {
public:
  Placer(func::FuncOp main, MeshTable &meshes, const StageMeshes &stages)
      : main(main), meshes(meshes), stages(stages), ops(listOps(main)),
        followsWeights(llvm::none_of(ops, getTag)) {}

  LogicalResult run() {
    for (BlockArgument argument : main.getArguments()) {
      bool weight = isWeight(main, argument.getArgNumber());
      origins[argument] = {.hasWeight = weight, .hasInput = !weight, .mesh = findMesh(argument)};
    }
    for (Operation *op : ops)
      if (failed(placeByOperands(op)))
        return failure();
    for (auto [op, origin] : llvm::reverse(unplaced))
      placeByUsers(op, origin);
    // CSE does not look at locations, and would merge equal ops of different stages.
    Builder builder(main);
    for (Operation *op : listOps(main))
      op->setAttr(attr::kStage, builder.getI64IntegerAttr(getStage(op->getLoc()).value_or(0)));
    return success();
  }

private:
  const Mesh *findMesh(Value value) {
    ShardingAttr sharding = getShardingAttr(value.getType());
    return sharding ? &meshes.getSharding(sharding).mesh : nullptr;
  }

  /// The first stage from `stage` on that runs on `mesh`, if there is one.
  int64_t advance(int64_t stage, const Mesh *mesh) const {
    return mesh ? stages.findStage(*mesh, stage).value_or(stage) : stage;
  }

  Origin inferOrigin(Operation *op) {
    Origin origin;
    for (Value operand : op->getOperands()) {
      origin.stage = std::max(origin.stage, origins[operand].stage);
      origin.merge(origins[operand]);
    }
    // Without tags, the pipeline starts where inputs first meet weights.
    if (followsWeights && origin.hasWeight && (origin.stage || origin.hasInput)) {
      origin.stage = origin.stage.value_or(0);
      for (Value operand : op->getOperands())
        if (origins[operand].hasWeight)
          origin.stage = advance(origin.stage.value_or(0), origins[operand].mesh);
    }
    for (Value result : op->getResults()) {
      if (const Mesh *given = findMesh(result)) {
        origin.mesh = given;
        if (origin.stage)
          origin.stage = advance(*origin.stage, given);
      }
    }
    return origin;
  }

  LogicalResult verifyFlow(Operation *op, int64_t stage) {
    for (OpOperand &operand : op->getOpOperands()) {
      int64_t source = origins[operand.get()].stage.value_or(0);
      if (source <= stage)
        continue;
      InFlightDiagnostic error = emitError(op->getLoc());
      error << "'" << op->getName() << "' is in stage " << stage << ", but its operand "
            << operand.getOperandNumber() << " comes from the later stage " << source;
      error.attachNote(operand.get().getLoc()) << "the operand is made here";
      return error;
    }
    return success();
  }

  LogicalResult placeByOperands(Operation *op) {
    Origin origin = op->hasAttr(attr::kStage) ? Origin{getTag(op)} : inferOrigin(op);
    if (std::optional<int64_t> stage = origin.stage) {
      if (failed(verifyFlow(op, *stage)))
        return failure();
      op->setLoc(withStage(op->getLoc(), *stage));
      origin = {stage};
    } else {
      unplaced.emplace_back(op, origin);
    }
    for (Value result : op->getResults())
      origins[result] = origin;
    return success();
  }

  /// Copies need the operands in place of the result, so those must not be the larger.
  bool deservesCopies(Operation *op, const Origin &origin) {
    if (!isCheapToRepeat(op) || (origin.hasWeight && origin.hasInput))
      return false;
    return llvm::none_of(op->getOperands(), [&](Value operand) {
      return (origins[operand].hasWeight || origins[operand].hasInput) &&
             elementCount(shapeOf(operand)) > elementCount(shapeOf(op->getResult(0)));
    });
  }

  void placeByUsers(Operation *op, const Origin &origin) {
    if (!moveToUsers(op, deservesCopies(op, origin)))
      op->setLoc(withStage(op->getLoc(), advance(0, origin.mesh)));
  }

  func::FuncOp main;
  MeshTable &meshes;
  const StageMeshes &stages;
  SmallVector<Operation *> ops;
  bool followsWeights;
  DenseMap<Value, Origin> origins;
  SmallVector<std::pair<Operation *, Origin>> unplaced;
};

struct PlaceStages : impl::PlaceStagesBase<PlaceStages> {
  LogicalResult run(ModuleOp module) {
    if (failed(verifyStage(module, Stage::Prepared)))
      return failure();
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (BlockArgument argument : function.getArguments())
        if (failed(verifyArgument(function, argument)))
          return failure();
    auto main = module.lookupSymbol<func::FuncOp>(kMainName);
    MeshTable meshes(module);
    StageMeshes stages(module, meshes);
    if (failed(verifyTags(main, stages.size())))
      return failure();
    if (stages.size() > 0) {
      eraseDeadOps(main);
      return Placer(main, meshes, stages).run();
    }
    for (Operation &op : main.getOps())
      op.removeAttr(attr::kStage);
    return success();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace meshfuse
