// The loops over the blocks and tiles of a Tiling.

#ifndef MESHFUSE_CODEGEN_CPU_LOOPNEST_H
#define MESHFUSE_CODEGEN_CPU_LOOPNEST_H

#include "Evaluator.h"

namespace meshfuse::codegen::cpu {

class LoopNest {
public:
  /// Turns the values that the loops carry into those of the next iteration.
  using Body = llvm::function_ref<Values(const Values &carried)>;

  LoopNest(const LoopKernel &kernel, const Tiling &tiling, Evaluator &evaluator,
           mlir::ImplicitLocOpBuilder &builder)
      : kernel(kernel), tiling(tiling), evaluator(evaluator), b(builder),
        blocks(kernel.dims.size()) {}

  /// Makes block `number` of the dimensions in `order`, counted in row-major order, current.
  void selectBlock(llvm::ArrayRef<int> order, mlir::Value number);

  /// Runs `body` on every tile of the current block. Along a dimension that tiles do not divide,
  /// it is emitted a second time, for the shorter last tile.
  Values forEachTile(llvm::ArrayRef<int> order, const Values &initial, Body body);
  /// The same, for loops that carry nothing.
  void forEachTile(llvm::ArrayRef<int> order, llvm::function_ref<void()> body);

private:
  struct Range {
    mlir::Value begin;
    mlir::Value end;
  };

  const LoopKernel &kernel;
  const Tiling &tiling;
  Evaluator &evaluator;
  mlir::ImplicitLocOpBuilder &b;
  std::vector<Range> blocks;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_LOOPNEST_H
