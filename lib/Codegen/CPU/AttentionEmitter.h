// What all kernels of attention share: addresses, masks, and rows of F32 on the stack.
//
// A "row" is one query of one head. The rows of a key head are ordered by query, then by head.
// A key's "bias" is what the masks add to its score, and minus infinity if they hide it. A hidden
// key must not affect the row, whatever it and its value hold.

#ifndef MESHFUSE_CODEGEN_CPU_ATTENTIONEMITTER_H
#define MESHFUSE_CODEGEN_CPU_ATTENTIONEMITTER_H

#include "Formula.h"
#include "Memory.h"

#include "meshfuse/Executable/Kernel.h"

#include <cfloat>

namespace meshfuse::codegen::cpu {

/// An i64 being computed, or a literal. It is never negative where it is divided.
class Index {
public:
  Index(mlir::ImplicitLocOpBuilder &b, mlir::Value value) : b(&b), emitted(value) {}
  Index(int64_t literal) : literal(literal) {}

  mlir::Value value(mlir::ImplicitLocOpBuilder &builder) const {
    return b ? emitted : indexConstant(builder, literal);
  }
  bool is(int64_t number) const { return !b && literal == number; }

  friend Index operator+(Index x, Index y);
  friend Index operator-(Index x, Index y);
  friend Index operator*(Index x, Index y);
  friend Index operator/(Index x, Index y);
  friend Index operator%(Index x, Index y);
  friend Index min(Index x, Index y);
  friend Index max(Index x, Index y);

private:
  template <typename Op, typename Fold>
  static Index binary(Index x, Index y, Fold fold);

  mlir::ImplicitLocOpBuilder *b = nullptr;
  mlir::Value emitted;
  int64_t literal = 0;
};

/// Emits the function of one launch.
class AttentionEmitter {
public:
  AttentionEmitter(mlir::ImplicitLocOpBuilder &b, const AttentionKernel &kernel,
                   const Processor &processor);
  virtual ~AttentionEmitter() = default;

  Launch emitLaunch(const std::string &symbol);

protected:
  /// Rows of F32, `stride` elements apart.
  struct Matrix {
    mlir::Value base;
    int64_t stride = 0;
  };
  struct Row {
    Index batch;
    Index query;
    Index head;
  };
  /// Vectors of I32, with some bit set once a key is visible, and once a bias is not 0.
  struct BiasSummary {
    Formula visible;
    Formula nonzero;
  };

  /// A row's largest score is at least this once it has seen a key, and minus infinity before.
  static constexpr double kLowest = -FLT_MAX;

  virtual int64_t countItems() const = 0;
  virtual void allocateStack() = 0;
  virtual void emitItem(Index item) = 0;

  // Control flow.
  void repeat(Index count, int64_t step, llvm::function_ref<void(Index)> body);
  Values fold(Index count, int64_t step, const Values &initial,
              llvm::function_ref<Values(Index, const Values &)> body);
  mlir::Value less(Index x, Index y);
  /// Walks `extent` elements a vector at a time. `count` is below `lanes` only in the last.
  Values
  foldVectors(int64_t extent, const Values &initial,
              llvm::function_ref<Values(Index column, int64_t count, const Values &carried)> body);
  void forEachVector(int64_t extent, llvm::function_ref<void(Index column, int64_t count)> body);

  // Arithmetic on F32.
  Formula real(mlir::Value value) { return {math, ElementType::F32, value}; }
  Formula splat(double number, int64_t width);
  Formula spread(Formula scalar) { return real(math.broadcast(scalar.value(), lanes)); }
  /// `y` if either is NaN. A NaN score spoils its row through its weight instead.
  static Formula larger(Formula x, Formula y) { return select(x > y, x, y); }
  /// `exp(score - largest)`.
  Formula weigh(Formula score, Formula largest);
  mlir::Value isVisible(Formula bias);
  /// Whether a vector of I32 is not all zeros.
  mlir::Value anyBit(Formula bits);
  /// The `reduction` of all lanes.
  Formula reduce(Reduction reduction, mlir::Value vector);

  // Matrices. A `width` is a number of lanes, or kScalar.
  Matrix allocate(int64_t rows, int64_t columns);
  Matrix from(const Matrix &matrix, Index row, Index column = 0);
  Formula load(const Matrix &matrix, Index row, Index column, int64_t width);
  void store(const Matrix &matrix, Index row, Index column, Formula value);
  /// `extent`, rounded up to whole vectors.
  int64_t padded(int64_t extent) const { return llvm::alignTo(extent, lanes); }

  // The kernel's buffers.
  Row rowOf(Index batch, Index keyHead, Index row) const;
  /// The start of a row in a buffer that is laid out like the query, or like the key.
  mlir::Value rowAt(mlir::Value buffer, const Row &row, int64_t depth);
  mlir::Value keyRowAt(mlir::Value buffer, Index batch, Index position, Index keyHead,
                       int64_t depth);
  mlir::Value keyAt(Index batch, Index position, Index keyHead);
  mlir::Value valueAt(Index batch, Index position, Index keyHead);
  /// `count` elements of the kernel's type, as a vector of F32 that ends in zeros.
  Formula read(mlir::Value pointer, Index column, int64_t count);
  void write(mlir::Value pointer, Index column, int64_t count, Formula vector);
  void prefetch(mlir::Value pointer, int64_t count);
  /// The number of keys, from the first on, that the causal mask lets `row` see.
  Index reachOf(const Row &row);
  /// Writes the query, scaled, to the first row of `target`.
  void stageQuery(const Row &row, const Matrix &target);
  /// Writes the biases of `count` keys, and of those up to a whole vector, likewise.
  BiasSummary stageBiases(const Row &row, Index firstKey, Index count, const Matrix &target,
                          BiasSummary summary);
  BiasSummary emptySummary();
  BiasSummary toSummary(const Values &values);
  /// Stores the first row of `sums` over `total`, or zeros if the row has seen no key.
  void storeResult(const Row &row, const Matrix &sums, Formula total, Formula largest);

  mlir::ImplicitLocOpBuilder &b;
  const AttentionKernel &kernel;
  const int64_t lanes;
  const int64_t rowsPerKeyHead;
  VectorMath math;
  mlir::Value workspace;
  /// The op's operands, the last of which is any mask, and then its results.
  Values buffers;

private:
  mlir::Value advance(mlir::Value pointer, ElementType type, Index elements);
  Formula readMask(const Row &row, Index key, int64_t count);

  Memory memory;
  mlir::Value firstQuery;
};

} // namespace meshfuse::codegen::cpu

#endif // MESHFUSE_CODEGEN_CPU_ATTENTIONEMITTER_H
