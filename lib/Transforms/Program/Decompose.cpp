#include "PassSupport.h"

using namespace mlir;

namespace meshfuse {

#define GEN_PASS_DEF_DECOMPOSE
#include "meshfuse/Transforms/Passes.h.inc"

namespace {

/// A fused kernel keeps a row of the query and of the result in registers.
constexpr int64_t kMaxFusedDepth = 256;

bool canRunFused(AttentionOp op) {
  auto fits = [](Value value) {
    int64_t depth = shapeOf(value).back();
    return depth > 0 && depth <= kMaxFusedDepth;
  };
  return elementTypeOf(op.getQuery()) != ElementType::F64 && fits(op.getQuery()) &&
         fits(op.getValue());
}

struct Decompose : impl::DecomposeBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyProgram(getOperation())))
      return signalPassFailure();
    getOperation().walk([&](CompositeOpInterface op) {
      auto attention = dyn_cast<AttentionOp>(op.getOperation());
      if (attention && keepAttention && canRunFused(attention))
        return;
      OpBuilder builder(op);
      Value result = op.decompose(builder);
      result.setType(op->getResult(0).getType());
      op->getResult(0).replaceAllUsesWith(result);
      op.erase();
    });
  }
};

} // namespace
} // namespace meshfuse
