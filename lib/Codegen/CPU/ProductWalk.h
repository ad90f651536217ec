// The parts of a product that evaluate its kernel's nodes: copies of the factors, and the epilogue.

#ifndef MESHFUSE_CODEGEN_CPU_PRODUCTWALK_H
#define MESHFUSE_CODEGEN_CPU_PRODUCTWALK_H

#include "LoopNest.h"
#include "Product.h"

namespace meshfuse::codegen::cpu {

/// The tiles and the blocks of one dimension.
struct Cut {
  int dim = kNoDim;
  int64_t tile = 1;
  int64_t block = 1;
};

/// The cut of `across` for a copy of `factor` whose vectors run `along`.
Cut cutAcross(const Product &product, const Product::Factor &factor, int along, int across,
              int64_t block);

/// Loops over the blocks that `loops` has selected. Its arrays are F32, with lanes side by side.
class ProductWalk {
public:
  /// Starts in the entry block of a launch with `arguments`. Vectors run along `vector`, and the
  /// dimensions that neither cut names have blocks of one index.
  ProductWalk(const Product &product, const KernelAnalysis &analysis, VectorMath &math,
              mlir::ValueRange arguments, Cut vector, Cut other);

  /// Stores the block of `factor`, reading memory in the order in which it lies.
  void copy(const Product::Factor &factor, llvm::ArrayRef<int> batch, mlir::Value target,
            const Affine &address);
  /// Asks for the block's part of the large buffers that the epilogue touches.
  void prefetchEpilogue();
  /// Runs the kernel's stores, given the block's sums. The batch must be selected.
  void runEpilogue(mlir::Value sums, const Affine &address);

  Tiling tiling;
  Evaluator evaluator;
  LoopNest loops;

private:
  Access arrayAccess(mlir::Value base, const Affine &address, const Point &point);
  void prefetch(int32_t slot, const Affine &address, int64_t ahead);

  const Product &product;
  const KernelAnalysis &analysis;
  Memory memory;
  int otherDim;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_PRODUCTWALK_H
