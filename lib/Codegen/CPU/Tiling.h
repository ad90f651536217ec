// How a kernel's iteration space is cut up. Every strategy is a choice of these few numbers.
//
// A *tile* is what one loop iteration computes: a vector along one dimension, unrolled along up to
// two outer ones. A *block* is a box of tiles. A block of the outer dimensions is a work item. A
// block of the inner dimensions is a *segment*, which is reduced with accumulators of its own.
// Where work items are too few, the segments of a row are dealt out to several *chunks*.

#ifndef MESHFUSE_CODEGEN_CPU_TILING_H
#define MESHFUSE_CODEGEN_CPU_TILING_H

#include "Processor.h"

#include "meshfuse/Codegen/Emit/Analysis.h"

namespace meshfuse::codegen::cpu {

constexpr int kNoDim = -1;

struct Tiling {
  struct Dim {
    /// The extent of a tile, and that of a block: a multiple of it, or the whole dimension.
    int64_t tile = 1;
    int64_t block = 1;
    int64_t blockCount = 1;
  };

  std::vector<Dim> dims;
  int vectorDim = kNoDim;
  /// Loop orders, outermost first.
  std::vector<int> outer;
  std::vector<int> inner;
  int64_t chunks = 1;
  /// Whether the vectors of a tile must go through each step together, as they are emitted. Short
  /// of registers, LLVM's scheduler would finish one vector before it starts the next, and the
  /// processor would wait for each step of a polynomial.
  bool keepsOrder = false;

  int64_t blockCount(const std::vector<int> &order) const;
  int64_t segmentCount() const { return blockCount(inner); }
  /// Whether the lanes of a vector belong to different rows.
  bool isAcrossRows() const;
  /// The rows that one vector covers.
  int64_t rowsPerVector() const { return isAcrossRows() ? dims[vectorDim].tile : 1; }
};

Tiling chooseTiling(const KernelAnalysis &analysis, const Processor &processor);

/// Roughly the vector instructions that a node takes.
int64_t costOf(const Node &node);

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_TILING_H
