// Loops and branches. Unlike with scf's own builders, a body is already part of the function while
// it is built, so code may be hoisted out of it.

#ifndef MESHFUSE_CODEGEN_CPU_CONTROLFLOW_H
#define MESHFUSE_CODEGEN_CPU_CONTROLFLOW_H

#include <mlir/IR/Builders.h>

namespace meshfuse::codegen::cpu {

using Values = llvm::SmallVector<mlir::Value>;

/// A loop over i64 indices. `body` turns the carried values into those of the next iteration.
Values emitLoop(mlir::ImplicitLocOpBuilder &b, mlir::Value begin, mlir::Value end, int64_t step,
                const Values &initial,
                llvm::function_ref<Values(mlir::Value index, const Values &carried)> body);

/// A loop that carries nothing.
void emitFor(mlir::ImplicitLocOpBuilder &b, mlir::Value begin, mlir::Value end, int64_t step,
             llvm::function_ref<void(mlir::Value index)> body);

/// Both arms give values of the same types.
Values emitIf(mlir::ImplicitLocOpBuilder &b, mlir::Value condition,
              llvm::function_ref<Values()> thenArm, llvm::function_ref<Values()> elseArm);

/// A branch that gives nothing. `elseArm` may be null.
void emitWhen(mlir::ImplicitLocOpBuilder &b, mlir::Value condition,
              llvm::function_ref<void()> thenArm, llvm::function_ref<void()> elseArm = {});

/// An i64.
mlir::Value indexConstant(mlir::ImplicitLocOpBuilder &b, int64_t value);
/// `base + factor * value` on i64 scalars, folded where it can be.
mlir::Value addScaled(mlir::ImplicitLocOpBuilder &b, mlir::Value base, int64_t factor,
                      mlir::Value value);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_CONTROLFLOW_H
