// Fused attention needs all the keys and the whole depth on each device, and its gradient all the
// queries too. Their parts do not, and only propagation can tell how those would be split, so that
// is tried on a copy of the program.

#include "Program/Decompose.h"

#include "PassSupport.h"
#include "meshfuse/Dialect/Attention.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_DECOMPOSE
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// A fused kernel keeps a row of the query and of the result in registers.
constexpr int64_t kMaxFusedDepth = 256;

using OpSet = DenseSet<Operation *>;

bool canRunFused(const AttentionInputs &inputs) {
  auto fits = [](Value value) {
    int64_t depth = shapeOf(value).back();
    return depth > 0 && depth <= kMaxFusedDepth;
  };
  return elementTypeOf(inputs.query) != ElementType::F64 && fits(inputs.query) &&
         fits(inputs.value);
}

bool canRunFusedGradient(AttentionGradientOp op) {
  return canRunFused(op) && llvm::all_of(op->getResults(), [&](Value result) {
           return elementTypeOf(result) == elementTypeOf(op.getQuery()) &&
                  elementCount(shapeOf(result)) > 0;
         });
}

template <typename OpT>
SmallVector<OpT> listAll(ModuleOp module) {
  SmallVector<OpT> found;
  module.walk([&](OpT op) { found.push_back(op); });
  return found;
}

void replaceByParts(Operation *op, ValueRange parts) {
  for (auto [result, part] : llvm::zip_equal(op->getResults(), parts)) {
    Value(part).setType(result.getType());
    result.replaceAllUsesWith(part);
  }
  op->erase();
}

/// Whether `product` is a pending sum, or is split along one of `wholeLetters`.
bool needsDecomposing(EinsumOp product, StringRef wholeLetters, MeshTable &meshes) {
  const Sharding &sharding = meshes.getLayout(product.getResult()).sharding;
  StringRef letters = product.getSubscripts()[2];
  for (auto [letter, split] : llvm::zip_equal(letters, sharding.dims))
    if (wholeLetters.contains(letter) && sharding.mesh.sizeOf(split.axes) > 1)
      return true;
  return sharding.mesh.sizeOf(sharding.partialAxes) > 1;
}

/// The ops of type `OpT` that would shard worse than their parts, because they cannot split the
/// `wholeLetters` of `AttentionSubscripts`. `prepare` takes a copy of `module` to where propagation
/// can run, with the parts in their place.
template <typename OpT>
FailureOr<OpSet> findWorseWhenKept(ModuleOp module, StringRef wholeLetters,
                                   function_ref<void(ModuleOp, PassManager &)> prepare) {
  OpSet worse;
  SmallVector<OpT> ops = listAll<OpT>(module);
  auto isSingle = [](const auto &named) { return named.second.size() == 1; };
  if (ops.empty() || llvm::all_of(MeshTable(module).getMeshes(), isSingle))
    return worse;

  OwningOpRef<ModuleOp> trial = module.clone();
  // The parts of an op take its location, which leads back to the original.
  DenseMap<Location, Operation *> originals;
  for (auto [copy, original] : llvm::zip_equal(listAll<OpT>(*trial), ops)) {
    copy->setLoc(OpaqueLoc::get(original.getOperation(), original.getLoc()));
    originals[copy.getLoc()] = original;
  }
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  prepare(*trial, manager);
  manager.addPass(createPropagateShardings());
  if (failed(manager.run(*trial)))
    return failure();

  MeshTable meshes(*trial);
  trial->walk([&](EinsumOp product) {
    Operation *original = originals.lookup(product.getLoc());
    if (original && needsDecomposing(product, wholeLetters, meshes))
      worse.insert(original);
  });
  return worse;
}

void decomposeGradientsUnless(ModuleOp module, function_ref<bool(AttentionGradientOp)> isKept) {
  for (AttentionGradientOp op : listAll<AttentionGradientOp>(module)) {
    OpBuilder builder(op);
    if (!isKept(op))
      replaceByParts(op, op.decompose(builder));
  }
}

void decomposeAllGradients(ModuleOp module) {
  decomposeGradientsUnless(module, [](AttentionGradientOp) { return false; });
}

struct Decompose : impl::DecomposeBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyProgram(module)))
      return signalPassFailure();
    decomposeAllGradients(module);
    FailureOr<OpSet> worse = OpSet();
    if (keepAttention && followSplits)
      worse = findWorseWhenKept<AttentionOp>(module, "td", [](ModuleOp, PassManager &manager) {
        manager.addPass(createDecompose());
        manager.addPass(createCanonicalizerPass());
        manager.addPass(createSplitProducts());
      });
    if (failed(worse))
      return signalPassFailure();
    module.walk([&](CompositeOpInterface op) {
      auto attention = dyn_cast<AttentionOp>(op.getOperation());
      if (attention && keepAttention && canRunFused(attention) && !worse->contains(attention))
        return;
      OpBuilder builder(op);
      replaceByParts(op, op.decompose(builder));
    });
  }
};

} // namespace

LogicalResult decomposeAttentionGradients(ModuleOp module, bool keepFused) {
  decomposeGradientsUnless(
      module, [&](AttentionGradientOp op) { return keepFused && canRunFusedGradient(op); });
  FailureOr<OpSet> worse = findWorseWhenKept<AttentionGradientOp>(
      module, "gstd", [](ModuleOp trial, PassManager &manager) {
        decomposeAllGradients(trial);
        manager.addPass(createCanonicalizerPass());
      });
  if (failed(worse))
    return failure();
  decomposeGradientsUnless(module, [&](AttentionGradientOp op) { return !worse->contains(op); });
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    eraseDeadOps(function);
  return success();
}

} // namespace meshfuse
