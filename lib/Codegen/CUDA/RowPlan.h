// How a kernel with a Reduce or a Scan is cut up. A team of threads shares each row. It keeps the
// row in registers if that fits, and otherwise walks it in chunks, once for each pass. Where rows
// are too few to fill the GPU, each is split among blocks, and every pass becomes a launch.

#ifndef MESHFUSE_CODEGEN_CUDA_ROWPLAN_H
#define MESHFUSE_CODEGEN_CUDA_ROWPLAN_H

#include "Strategies.h"
#include "Traffic.h"

namespace meshfuse::codegen::cuda {

/// The reductions that one walk over a row finishes.
struct Pass {
  /// Reduce nodes, or the Scan, whose total is needed when a row is split.
  std::vector<NodeId> nodes;
  /// Places in `nodes` of a maximum and of the sum of exponentials that is measured from it.
  std::vector<std::pair<size_t, size_t>> softmaxes;
  /// For each node, when rows are split: the workspace offset of its [split, row] results.
  std::vector<int64_t> partials;
};

struct RowPlan {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Packets and neighbouring threads go along this dimension.
  RowDim minor = kColumnDim;
  int64_t lanes = 1;
  int64_t team = 1;
  int64_t threads = 0;
  int residentBlocks = 1;
  /// In packets. More than one only for short rows.
  int64_t rowsPerThread = 1;
  /// A thread's packets in each chunk, and the whole chunks of a row. What follows them is the
  /// remainder; a row that stays in registers is all remainder.
  int64_t packetsPerChunk = 1;
  int64_t chunks = 0;
  /// The last split also takes the remainder.
  int64_t splits = 1;
  int64_t chunksPerSplit = 0;
  std::vector<Pass> passes;

  int64_t rowLanes() const { return minor == kRowDim ? lanes : 1; }
  int64_t columnLanes() const { return minor == kColumnDim ? lanes : 1; }
  int64_t teams() const { return threads / team; }
  int64_t rowBlocks() const { return ceilDiv(rows, teams() * rowsPerThread * rowLanes()); }
  int64_t chunkColumns() const { return team * packetsPerChunk * columnLanes(); }
};

/// Also reserves the workspace.
RowPlan planRows(KernelCode &code, const KernelAnalysis &analysis, const Traffic &traffic,
                 RowDim minor);

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_ROWPLAN_H
