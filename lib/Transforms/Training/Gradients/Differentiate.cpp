// Seeds the backward pass of `@main` with a gradient of 1 for the loss, and returns what reaches
// the trainable arguments.

#include "PassSupport.h"
#include "Program/Decompose.h"
#include "Training/Gradients/LossTail.h"
#include "Training/Gradients/StopGradients.h"
#include "Training/Microbatches/BatchAnalysis.h"
#include "meshfuse/Dialect/Training.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

SmallVector<BlockArgument> listTrainable(func::FuncOp function) {
  return llvm::filter_to_vector(function.getArguments(), [&](BlockArgument argument) {
    return function.getArgAttr(argument.getArgNumber(), attr::kTrainable) != nullptr;
  });
}

LogicalResult verifyTrainable(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    SmallVector<BlockArgument> trainable = listTrainable(function);
    if (function.getName() != kMainName && !trainable.empty())
      return emitError(trainable[0].getLoc()) << "only an argument of @main can be trainable";
  }
  return success();
}

LogicalResult verifyLoss(Operation *exit) {
  StringRef need = "a program with trainable arguments needs a float scalar, the loss, as result 0";
  if (exit->getNumOperands() == 0)
    return emitError(exit->getLoc()) << need << ", but has no result";
  Value loss = exit->getOperand(0);
  if (!shapeOf(loss).empty() || !isFloat(elementTypeOf(loss)))
    return emitError(exit->getLoc()) << need << ", but has " << withSharding(loss.getType(), {});
  return success();
}

/// The type of the result for `parameter`: laid out like it, but never a pending sum.
Type getResultType(BlockArgument parameter) {
  ShardingAttr sharding = getShardingAttr(parameter.getType());
  if (sharding)
    sharding = ShardingAttr::get(sharding.getContext(), sharding.getMesh(), sharding.getDims(), {},
                                 Combiner::Sum);
  return RankedTensorType::get(shapeOf(parameter),
                               getGradientElementType(parameter, Role::Parameter), sharding);
}

/// Returns the attributes of the new result. The signature is left to the caller.
DictionaryAttr returnGradient(func::FuncOp main, BlockArgument parameter, Value gradient) {
  Operation *exit = getReturn(main);
  OpBuilder builder(exit);
  Type type = getResultType(parameter);
  if (!gradient)
    gradient = TensorBuilder(builder, asBackward(parameter.getLoc()))
                   .splat(type, getIdentity(Reduction::Sum, getElementTypeOrSelf(type)));
  if (Operation *producer = gradient.getDefiningOp())
    builder.setInsertionPointAfter(producer);
  gradient = builder.createOrFold<ReshardOp>(gradient.getLoc(), type, gradient);
  exit->insertOperands(exit->getNumOperands(), gradient);

  unsigned index = parameter.getArgNumber();
  NamedAttrList attributes;
  attributes.set(attr::kGradient, builder.getI64IntegerAttr(index));
  if (auto name = main.getArgAttrOfType<StringAttr>(index, attr::kName))
    attributes.set(attr::kName, builder.getStringAttr(name.getValue() + ".grad"));
  return attributes.getDictionary(main.getContext());
}

/// Each change of a signature takes time for all of it, so it changes once.
void returnGradients(func::FuncOp main, ArrayRef<BlockArgument> parameters,
                     const Gradients &gradients) {
  SmallVector<DictionaryAttr> arguments;
  SmallVector<DictionaryAttr> results;
  main.getAllArgAttrs(arguments);
  main.getAllResultAttrs(results);
  for (BlockArgument parameter : parameters) {
    unsigned index = parameter.getArgNumber();
    results.push_back(returnGradient(main, parameter, gradients[index]));
    NamedAttrList kept(arguments[index]);
    kept.erase(attr::kTrainable);
    arguments[index] = kept.getDictionary(main.getContext());
  }
  SmallVector<Type> types(main.getResultTypes());
  llvm::append_range(types, llvm::map_range(parameters, getResultType));
  main.setType(FunctionType::get(main.getContext(), main.getArgumentTypes(), types));
  main.setAllArgAttrs(arguments);
  main.setAllResultAttrs(results);
}

/// The number of rows of the first batch argument; 0 if there is none.
int64_t getBatchSize(func::FuncOp main) {
  for (BlockArgument argument : main.getArguments())
    if (std::optional<BatchDim> at = getBatchDim(argument);
        at && at->dim < shapeOf(argument).size())
      return shapeOf(argument)[at->dim];
  return 0;
}

/// Micro-batches can split a fused gradient of attention only along its keys' batch or heads. Where
/// neither can hold the `rows`, all rows share the keys, as of a learned memory, and only the op's
/// parts can leave their sums in accumulators.
void decomposeGradientsOfSharedKeys(ModuleOp module, int64_t rows) {
  module.walk([&](AttentionGradientOp op) {
    ArrayRef<int64_t> keys = shapeOf(op.getKey());
    if (rows == 0 || keys[0] % rows == 0 || keys[2] % rows == 0)
      return;
    OpBuilder builder(op);
    op->replaceAllUsesWith(op.decompose(builder));
    op.erase();
  });
}

LogicalResult differentiate(ModuleOp module, func::FuncOp main) {
  SmallVector<BlockArgument> parameters = listTrainable(main);
  SmallVector<Role> roles(main.getNumArguments(), Role::Constant);
  for (BlockArgument parameter : parameters)
    roles[parameter.getArgNumber()] = Role::Parameter;

  Operation *exit = getReturn(main);
  if (failed(verifyLoss(exit)))
    return failure();
  OpBuilder builder(exit);
  Value loss = exit->getOperand(0);
  Gradients incoming(exit->getNumOperands());
  incoming[0] = TensorBuilder(builder, asBackward(loss.getLoc())).splatLike(loss, 1);
  FailureOr<PipelineSettings> pipeline = getPipelineSettings(module);
  if (failed(pipeline))
    return failure();
  FailureOr<Gradients> gradients =
      pipeline->microbatches > 1 ? appendScaledBackwardPass(module, main, roles, incoming)
                                 : Differentiator(module).appendBackwardPass(main, roles, incoming);
  if (failed(gradients))
    return failure();
  returnGradients(main, parameters, *gradients);
  eraseDeadOps(main);
  eraseUncalledFunctions(module);
  if (pipeline->microbatches > 1)
    decomposeGradientsOfSharedKeys(module, getBatchSize(main));
  return success();
}

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto main = module.lookupSymbol<func::FuncOp>(kMainName);
    if (failed(verifyTrainable(module)))
      return signalPassFailure();
    // Most programs train nothing, and are spared the verifier.
    if (main && listTrainable(main).empty())
      return eraseSpentStopGradients(module);
    if (failed(verifyStage(module, Stage::Prepared)) || failed(differentiate(module, main)))
      return signalPassFailure();
    eraseSpentStopGradients(module);
    if (failed(decomposeAttentionGradients(module, fuseAttention)))
      signalPassFailure();
  }
};

} // namespace
} // namespace meshfuse
