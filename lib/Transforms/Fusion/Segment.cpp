#include "Fusion/Grouping.h"
#include "PassSupport.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_SEGMENT
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// Builds the kernel of `group` before its root, reading the values that the old ops read.
KernelOp buildKernel(const Group &group) {
  Operation *root = group.ops.back();
  OpBuilder builder(root);
  SmallVector<Type> types;
  SmallVector<Attribute> maps;
  for (const auto &[value, map] : group.results) {
    types.push_back(value.getType());
    maps.push_back(builder.getI64ArrayAttr(map));
  }
  auto kernel = KernelOp::create(builder, root->getLoc(), types, ValueRange(),
                                 builder.getArrayAttr(maps), group.inner);
  Block *body = builder.createBlock(&kernel.getRegion());

  DenseMap<Value, Value> inputs;
  auto addInput = [&](Value value) {
    kernel.getInputsMutable().append(value);
    return body->addArgument(value.getType(), value.getLoc());
  };
  IRMapping computed;
  for (Operation *op : group.ops) {
    Operation *copy = builder.clone(*op, computed);
    for (OpOperand &operand : op->getOpOperands()) {
      if (!group.loaded.contains(&operand))
        continue;
      // What a scatter updates gets an input to itself, which the memory plan may redirect.
      bool isUpdated = getFusionKind(op) == FusionKind::Scatter && operand.getOperandNumber() == 0;
      if (!isUpdated && !inputs.contains(operand.get()))
        inputs[operand.get()] = addInput(operand.get());
      copy->setOperand(operand.getOperandNumber(),
                       isUpdated ? addInput(operand.get()) : inputs[operand.get()]);
    }
  }
  YieldOp::create(builder, root->getLoc(),
                  llvm::map_to_vector(group.results, [&](const auto &result) {
                    return computed.lookup(result.first);
                  }));
  return kernel;
}

struct Segment : impl::SegmentBase<Segment> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyStage(getOperation(), Stage::Lowered)))
      return signalPassFailure();
    MeshTable meshes(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      eraseDeadOps(function);
      std::vector<Group> groups = groupOps(function, meshes, epilogues);
      SmallVector<KernelOp> kernels = llvm::map_to_vector(groups, buildKernel);
      for (auto [group, kernel] : llvm::zip_equal(groups, kernels))
        for (auto [old, result] : llvm::zip_equal(group.results, kernel.getResults()))
          old.first.replaceAllUsesWith(result);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace meshfuse
