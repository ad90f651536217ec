// The two matrix products of attention on tiles in shared memory: on tensor cores for half types,
// and with fused multiply-adds for f32. The rest of attention is the same for both.

#ifndef MESHFUSE_CODEGEN_CUDA_ATTENTIONPRODUCTS_H
#define MESHFUSE_CODEGEN_CUDA_ATTENTIONPRODUCTS_H

#include "Thread.h"

#include "meshfuse/Codegen/LoopKernel.h"

#include <memory>

namespace meshfuse::codegen::cuda {

/// How a block's work is cut up. A "row" is one head of one query; the heads that share their keys
/// lie next to each other, so that even a single query fills a tile and reads the keys once.
struct AttentionTiling {
  int64_t rowsPerBlock = 0;
  int64_t rowsPerThread = 0;
  /// This many neighbouring lanes share the same rows.
  int64_t team = 0;
  int64_t keysPerTile = 0;
  /// The depths, rounded up. Tiles hold zeros beyond the true ones.
  int64_t depth = 0;
  int64_t valueDepth = 0;
  /// As for a Thread.
  int residentBlocks = 1;

  int64_t threads() const { return rowsPerBlock / rowsPerThread * team; }
};

/// A matrix in shared memory. Its rows lie an odd multiple of 16 bytes apart, so that eight of them
/// cover all banks.
struct SharedTile {
  Pointer data;
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t pitch() const {
    const int64_t unit = kAccessBytes / byteWidth(data.type);
    return (ceilDiv(columns, unit) | 1) * unit;
  }
  Pointer at(Thread &thread, const Index &row, const Index &column) const {
    return thread.advance(data, row * pitch() + column);
  }
};

/// The f32 values that a thread holds for each of its rows.
using Fragment = llvm::SmallVector<Values, 4>;

class AttentionProducts {
public:
  virtual ~AttentionProducts() = default;

  /// The product of each of `rows` with each of `keys`.
  virtual Fragment scores(const SharedTile &query, const SharedTile &key) = 0;
  /// Adds the team's `weights` times `value` to `output`, which has an entry for each of `columns`.
  virtual void accumulate(const Fragment &weights, const SharedTile &value, Fragment &output) = 0;

  /// What the thread holds, as places in the tiles.
  llvm::SmallVector<Index> rows;
  llvm::SmallVector<Index> keys;
  llvm::SmallVector<Index> columns;
  /// Keys and columns come in aligned runs of this many neighbours.
  int64_t keyRun = 1;
  int64_t columnRun = 1;
};

/// Tilings for `rows` rows on each key head.
AttentionTiling tileForTensorCores(const AttentionKernel &kernel, int64_t rows);
AttentionTiling tileForFma(const AttentionKernel &kernel, int64_t rows);

std::unique_ptr<AttentionProducts> tensorCoreProducts(Thread &thread,
                                                      const AttentionTiling &tiling);
std::unique_ptr<AttentionProducts> fmaProducts(Thread &thread, const AttentionTiling &tiling);

/// The values of `fragment` row after row, and their return to a fragment of the same shape.
inline Values flatten(const Fragment &fragment) {
  Values values;
  for (const Values &row : fragment)
    values.append(row);
  return values;
}
inline Fragment unflatten(llvm::ArrayRef<mlir::Value> values, Fragment shape) {
  for (Values &row : shape)
    for (mlir::Value &value : row)
      value = values.consume_front();
  return shape;
}

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_ATTENTIONPRODUCTS_H
