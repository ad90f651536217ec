// Attention's products with mma.m16n8k16. With g = lane / 4 and t = lane % 4, a thread holds
//
//   of A (16 x 16)  four pairs: row g, then g + 8, at columns 2t and 2t + 1; then 8 columns on
//   of B (16 x 8)   two pairs: column g at rows 2t and 2t + 1; then 8 rows on
//   of C (16 x 8)   row g, then g + 8, at columns 2t and 2t + 1
//
// So two neighbouring C tiles of scores are, once rounded, an A tile of weights in the same thread.

#include "AttentionProducts.h"

using namespace mlir;

namespace meshfuse::codegen::cuda {
namespace {

/// The side of an A tile, and of the squares that one ldmatrix reads.
constexpr int64_t kSide = 16;

class TensorCoreProducts : public AttentionProducts {
public:
  TensorCoreProducts(Thread &thread, const AttentionTiling &tiling)
      : t(thread), lane(t.id() % kWarpSize),
        firstRow(t.id() / kWarpSize * (8 * tiling.rowsPerThread)) {
    const Index row = firstRow + lane / 4;
    const Index pair = lane % 4 * 2;
    for (int64_t i = 0; i < tiling.rowsPerThread; ++i)
      rows.push_back(row + 8 * i);
    for (int64_t key = 0; key < tiling.keysPerTile; key += 8)
      keys.append({pair + key, pair + (key + 1)});
    for (int64_t column = 0; column < tiling.valueDepth; column += 8)
      columns.append({pair + column, pair + (column + 1)});
    keyRun = columnRun = 2;
  }

  Fragment scores(const SharedTile &query, const SharedTile &key) override {
    Fragment result(rows.size(), Values(keys.size(), t.real(0)));
    const Pointer queries = query.at(t, firstRow + lane % 16, lane / 16 * 8);
    const Pointer keyRows = key.at(t, lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8);
    for (int64_t d = 0; d < query.columns; d += kSide) {
      Fragment a;
      for (size_t row = 0; row < rows.size(); row += 2)
        a.push_back(loadSquare(t.advance(queries, int64_t(row) * 8 * query.pitch() + d), false));
      for (int64_t n = 0; n < key.rows; n += kSide)
        multiply(a, loadSquare(t.advance(keyRows, n * key.pitch() + d), false), key.data.type,
                 result, n);
    }
    return result;
  }

  void accumulate(const Fragment &weights, const SharedTile &value, Fragment &output) override {
    const Pointer values = value.at(t, lane % 16, lane / 16 * 8);
    for (int64_t k = 0; k < value.rows; k += kSide) {
      Fragment a(rows.size() / 2);
      for (int64_t first : {k / 4, k / 4 + 2})
        for (size_t row = 0; row < rows.size(); ++row)
          a[row / 2].push_back(roundPair(ArrayRef(weights[row]).slice(first, 2), value.data.type));
      for (int64_t n = 0; n < value.columns; n += kSide)
        multiply(a, loadSquare(t.advance(values, k * value.pitch() + n), true), value.data.type,
                 output, n);
    }
  }

private:
  Type structOfFour(Type element) {
    return LLVM::LLVMStructType::getLiteral(t.getContext(), SmallVector<Type>(4, element));
  }

  Values unpackFour(Value four) {
    Values parts;
    for (int64_t i = 0; i < 4; ++i)
      parts.push_back(LLVM::ExtractValueOp::create(t, four, i));
    return parts;
  }

  /// Four 8 x 8 matrices. Lane 8m + r gives the address of row r of matrix m.
  Values loadSquare(Pointer row, bool transposed) {
    return unpackFour(NVVM::LdMatrixOp::create(
        t, structOfFour(t.getI32Type()), row.address, 4,
        transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
        NVVM::LdStMatrixShapeAttr::get(t.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16));
  }

  Value roundPair(ArrayRef<Value> pair, ElementType type) {
    Value halves = t.math().cast(t.pack(pair), ElementType::F32, type);
    return LLVM::BitcastOp::create(t, t.getI32Type(), halves);
  }

  /// The mma op wants f16 pairs as vectors, and bf16 pairs as words.
  Values operands(ArrayRef<Value> words, ElementType type) {
    Values result(words);
    if (type == ElementType::F16)
      for (Value &word : result)
        word = LLVM::BitcastOp::create(t, VectorType::get({2}, t.getF16Type()), word);
    return result;
  }

  /// Adds each tile of `a` times the two B tiles of `b` to the 16 columns of `c` from `column` on.
  void multiply(const Fragment &a, ArrayRef<Value> b, ElementType type, Fragment &c,
                int64_t column) {
    const auto ptxType = type == ElementType::F16 ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
    for (int64_t half = 0; half < 2; ++half) {
      const Values right = operands(b.slice(2 * half, 2), type);
      const int64_t at = column / 4 + 2 * half;
      for (size_t m = 0; m < a.size(); ++m) {
        Values &upper = c[2 * m];
        Values &lower = c[2 * m + 1];
        const Values sums = unpackFour(NVVM::MmaOp::create(
            t, structOfFour(t.getF32Type()), operands(a[m], type), right,
            ValueRange{upper[at], upper[at + 1], lower[at], lower[at + 1]},
            ArrayRef<int64_t>{16, 8, 16}, std::nullopt, std::nullopt, std::array{ptxType, ptxType},
            std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
        std::tie(upper[at], upper[at + 1], lower[at], lower[at + 1]) =
            std::tie(sums[0], sums[1], sums[2], sums[3]);
      }
    }
  }

  Thread &t;
  Index lane;
  /// Of the warp.
  Index firstRow;
};

} // namespace

AttentionTiling tileForTensorCores(const AttentionKernel &kernel, int64_t rows) {
  AttentionTiling tiling{.rowsPerBlock = std::clamp<int64_t>(powerAbove(rows), kSide, 4 * kSide),
                         .rowsPerThread = 2,
                         .team = 4,
                         .keysPerTile = 64,
                         .depth = roundUp(kernel.depth, kSide),
                         .valueDepth = roundUp(kernel.valueDepth, kSide)};
  const int64_t deepest = std::max(tiling.depth, tiling.valueDepth);
  // Two A tiles for each warp halve the reads of shared memory, where the registers allow it and
  // enough blocks remain.
  const int64_t largeTiles = kernel.batch * kernel.keyHeads * (rows / (8 * kSide));
  const bool copiesWide = kernel.depth % 8 == 0 && kernel.valueDepth % 8 == 0;
  if (largeTiles >= kMultiprocessors && deepest <= 128 && copiesWide &&
      kernel.maskStrides.empty()) {
    tiling.rowsPerBlock *= 2;
    tiling.rowsPerThread *= 2;
  }
  // Fewer keys save registers; in a block of few warps they let more blocks share a multiprocessor.
  if (deepest * tiling.rowsPerThread > 256 || tiling.threads() < 4 * kWarpSize)
    tiling.keysPerTile = 32;
  return tiling;
}

std::unique_ptr<AttentionProducts> tensorCoreProducts(Thread &thread,
                                                      const AttentionTiling &tiling) {
  return std::make_unique<TensorCoreProducts>(thread, tiling);
}

} // namespace meshfuse::codegen::cuda
