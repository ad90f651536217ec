// Emits the nodes of a kernel on demand, for the tile that the enclosing loops have selected.
//
// A node is emitted once for each value of the dimensions that it depends on, in the outermost
// loop that fixes them. That alone hoists invariants and shares loads across an unrolled tile.

#ifndef MESHFUSE_CODEGEN_CPU_EVALUATOR_H
#define MESHFUSE_CODEGEN_CPU_EVALUATOR_H

#include "Memory.h"
#include "Streams.h"
#include "VectorMath.h"

#include <map>

namespace meshfuse::codegen::cpu {

/// One copy of an unrolled tile: for each dimension, an offset from the tile's start.
using Point = llvm::SmallVector<int64_t, 4>;

class Evaluator {
public:
  /// Starts in the block where `math` inserts. `bufferTable` and `origins` are the launch's.
  Evaluator(const KernelAnalysis &analysis, const Tiling &tiling, VectorMath &math,
            mlir::Value bufferTable, mlir::Value origins);

  /// Every loop or branch body that evaluates nodes needs one. What is bound or selected inside
  /// ends with it, as does all that was computed from that.
  class Scope {
  public:
    explicit Scope(Evaluator &evaluator);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    Evaluator &evaluator;
  };

  /// Sets the tile to `count` indices of `dim`, from `start`.
  void select(int dim, mlir::Value start, int64_t count);
  /// The copies of the current tile.
  std::vector<Point> points() const;
  /// The lanes of the current tile, or kScalar, and how many of them are real.
  int64_t lanes() const;
  int64_t laneCount() const;

  /// A vector if the node depends on the vector dimension, and otherwise a scalar.
  mlir::Value value(NodeId id, const Point &point);
  /// Gives a node's value, in place of computing it. A Reduce or a Scan has no other source.
  void bind(NodeId id, const Point &point, mlir::Value value);

  mlir::Value buffer(int32_t slot) const { return buffers[slot]; }
  /// The elements of `base` that the tile reaches through `address`.
  Access access(mlir::Value base, ElementType type, const Affine &address, const Point &point);
  /// Runs stores for every copy of the tile, after all their loads.
  void store(llvm::ArrayRef<const Store *> stores);

  /// Asks for the memory that a later tile needs.
  void prefetch();
  /// Makes every store visible to other threads, before the launch returns.
  void finish();

private:
  using Key = std::pair<NodeId, Point>;
  struct Level {
    mlir::Block *block;
    std::map<Key, mlir::Value> values;
  };
  struct Span {
    /// Null while the dimension is not selected.
    mlir::Value start;
    int64_t count = 1;
    size_t level = 0;
  };
  struct Found {
    mlir::Value value;
    size_t level = 0;
  };
  /// An address: a scalar, plus a vector from its terms, which may be null.
  struct Offsets {
    mlir::Value scalar;
    mlir::Value vector;
  };

  Key keyOf(NodeId id, const Point &point) const;
  Found find(NodeId id, const Point &point) const;
  size_t outermostLevel(NodeId id, const Point &point) const;
  mlir::Value compute(NodeId id, const Point &point, Level &level);
  Offsets offsetsOf(const Affine &address, const Point &point);
  mlir::Value index(const Affine &address, const Point &point);
  mlir::Value roundInPlace(const Node &node, const Point &point);
  std::optional<int64_t> laneStride(NodeId id) const;
  mlir::Value compareIndices(const Node &node, const Point &point);
  int transposedDim(const Node &load) const;
  mlir::Value loadTransposed(NodeId id, const Point &point, int dim, Level &level);

  const KernelAnalysis &analysis;
  const Tiling &tiling;
  Streams streams;
  VectorMath &math;
  mlir::ImplicitLocOpBuilder &b;
  Memory memory;
  Values buffers;
  mlir::Value origins;
  std::vector<Level> levels;
  std::vector<Span> spans;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_EVALUATOR_H
