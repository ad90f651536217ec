// The textbook product, over tiles of the right operand that stay in the cache.

#include "MatrixProduct.h"

#include <algorithm>

namespace meshfuse::reference {
namespace {

constexpr int64_t kTileDepth = 32;
constexpr int64_t kTileWidth = 512;

/// `Number` is double, or uint64_t so that integers wrap.
template <typename Number>
void addScaledRow(Element factor, const Element *__restrict row, Element *__restrict sums,
                  int64_t width) {
  for (int64_t n = 0; n < width; ++n) {
    Number product = std::bit_cast<Number>(factor) * std::bit_cast<Number>(row[n]);
    sums[n] = std::bit_cast<Element>(std::bit_cast<Number>(sums[n]) + product);
  }
}

template <typename Number>
void addProduct(const Element *lhs, const Element *rhs, Element *result, int64_t rows,
                int64_t depth, int64_t columns) {
  for (int64_t n = 0; n < columns; n += kTileWidth)
    for (int64_t tile = 0; tile < depth; tile += kTileDepth)
      for (int64_t m = 0; m < rows; ++m)
        for (int64_t k = tile; k < std::min(tile + kTileDepth, depth); ++k)
          addScaledRow<Number>(lhs[m * depth + k], rhs + k * columns + n, result + m * columns + n,
                               std::min(kTileWidth, columns - n));
}

} // namespace

void addMatrixProducts(const Tensor &lhs, const Tensor &rhs, Tensor &result) {
  int64_t rows = lhs.shape[1];
  int64_t depth = lhs.shape[2];
  int64_t columns = rhs.shape[2];
  auto *add = isFloat(lhs.type) ? addProduct<double> : addProduct<uint64_t>;
  for (int64_t b = 0; b < lhs.shape[0]; ++b)
    add(lhs.elements.data() + b * rows * depth, rhs.elements.data() + b * depth * columns,
        result.elements.data() + b * rows * columns, rows, depth, columns);
}

} // namespace meshfuse::reference
