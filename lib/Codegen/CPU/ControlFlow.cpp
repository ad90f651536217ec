// An op is created empty, and its terminators are added once its bodies are complete.

#include "ControlFlow.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace meshfuse::codegen::cpu {

Values emitLoop(ImplicitLocOpBuilder &b, Value begin, Value end, int64_t step,
                const Values &initial, function_ref<Values(Value, const Values &)> body) {
  auto loop = scf::ForOp::create(b, begin, end, indexConstant(b, step), initial);
  loop.getBody()->clear();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, body(loop.getInductionVar(), Values(loop.getRegionIterArgs())));
  return loop.getResults();
}

void emitFor(ImplicitLocOpBuilder &b, Value begin, Value end, int64_t step,
             function_ref<void(Value)> body) {
  emitLoop(b, begin, end, step, {}, [&](Value index, const Values &) {
    body(index);
    return Values();
  });
}

Values emitIf(ImplicitLocOpBuilder &b, Value condition, function_ref<Values()> thenArm,
              function_ref<Values()> elseArm) {
  // The result types are known only after an arm is built, so a draft without results holds them.
  auto draft = scf::IfOp::create(b, TypeRange(), condition, true, true);
  Values results;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(draft.thenBlock());
    scf::YieldOp::create(b, thenArm());
    b.setInsertionPointToEnd(draft.elseBlock());
    results = elseArm();
    scf::YieldOp::create(b, results);
  }
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(), condition, false, false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

void emitWhen(ImplicitLocOpBuilder &b, Value condition, function_ref<void()> thenArm,
              function_ref<void()> elseArm) {
  auto run = [](function_ref<void()> arm) {
    if (arm)
      arm();
    return Values();
  };
  emitIf(b, condition, [&] { return run(thenArm); }, [&] { return run(elseArm); });
}

Value indexConstant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantOp::create(b, b.getI64IntegerAttr(value));
}

Value addScaled(ImplicitLocOpBuilder &b, Value base, int64_t factor, Value value) {
  return b.createOrFold<arith::AddIOp>(
      b.createOrFold<arith::MulIOp>(value, indexConstant(b, factor)), base);
}

} // namespace meshfuse::codegen::cpu
