// Emits a LoopKernel's nodes and stores at the packets that a strategy gives a thread.
//
// A value is emitted once for the coordinates that it depends on. That alone shares a bias between
// rows, and keeps a row in registers from one pass to the next.

#ifndef MESHFUSE_CODEGEN_CUDA_EVALUATOR_H
#define MESHFUSE_CODEGEN_CUDA_EVALUATOR_H

#include "Thread.h"
#include "Traffic.h"

#include <map>

namespace meshfuse::codegen::cuda {

/// A packet of the iteration space. One that would lie outside is moved inside and marked, so that
/// its loads need no branch and can all be in flight together.
struct Point {
  /// The coordinates of the first lane.
  llvm::SmallVector<Index, 3> at;
  Condition exists;
};

class Evaluator {
public:
  /// Packets have `lanes` lanes along `dim`.
  Evaluator(Thread &thread, const KernelAnalysis &analysis, int dim, int64_t lanes)
      : t(thread), kernel(analysis.kernel()), packets(analysis, dim, lanes) {}

  /// The packet of a node; a scalar if all lanes are the same.
  mlir::Value value(NodeId id, const Point &point);
  /// The first lane's `address`, wrapped to `bits` bits.
  mlir::Value addressOf(const Affine &address, const Point &point, unsigned bits);
  /// Supplies the packet of a Reduce, a Scan, or a Load that came another way.
  void bind(NodeId id, const Point &point, mlir::Value packet);

  /// Issues the streamed loads behind `roots` at all `points`, ahead of any arithmetic.
  void prefetch(const Traffic &traffic, std::span<const NodeId> roots,
                llvm::ArrayRef<Point> points);
  /// Does `stores` at those `points` that exist. A point reads all that it needs before it writes.
  void store(llvm::ArrayRef<Store> stores, llvm::ArrayRef<Point> points);

private:
  using Key = std::vector<int64_t>;
  /// Part of an address, with its constant kept apart.
  struct Sum {
    mlir::Value variable;
    int64_t constant = 0;
  };

  Key keyOf(NodeId id, const Point &point) const;
  mlir::Value known(NodeId id, const Point &point) const;
  /// A node as it is kept: its first lane alone if it has a step, and an i32 if that holds it.
  mlir::Value compact(NodeId id, const Point &point);
  mlir::Value allLanes(NodeId id, const Point &point);
  mlir::Value compute(NodeId id, const Point &point);
  mlir::Value computeIndex(NodeId id, const Point &point);
  mlir::Value resize(mlir::Value value, unsigned bits);
  unsigned bitsOf(NodeId id) const { return packets.rangeOf(id).fitsI32() ? 32 : 64; }

  Sum sumAt(const Affine &address, const Point &point, int64_t lane, unsigned bits);
  Pointer locate(int32_t slot, const Affine &address, const Point &point, int64_t lane);
  Condition maskAt(NodeId mask, const Point &point, int64_t lane);
  mlir::Value load(int32_t slot, const Affine &address, NodeId mask, const Point &point);
  void write(const Store &store, mlir::Value packet, const Point &point);

  Thread &t;
  const LoopKernel &kernel;
  PacketAnalysis packets;
  std::map<Key, mlir::Value> values;
};

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_EVALUATOR_H
