#include "CublasLt/Product.h"

#include "Half.h"

#include <algorithm>
#include <numbers>
#include <vector>

namespace meshfuse::emulator {
namespace {

/// D is computed in tiles that fit the host's vector registers.
constexpr int64_t tileRows = 16;
constexpr int64_t tileColumns = 4;

int64_t roundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

/// Calls `visit(element, row, column)` for all of one matrix of the batch.
template <typename Visit>
void forEachElement(const Matrix &matrix, int64_t batch, Visit visit) {
  auto walk = [&]<typename Stored>(Stored *data) {
    data += batch * matrix.batchStride;
    for (int64_t column = 0; column < matrix.columns; ++column)
      for (int64_t row = 0; row < matrix.rows; ++row)
        visit(data[row * matrix.rowStride + column * matrix.columnStride], row, column);
  };
  if (matrix.type == CUDA_R_64F)
    walk(reinterpret_cast<double *>(matrix.data));
  else if (matrix.type == CUDA_R_32F)
    walk(reinterpret_cast<float *>(matrix.data));
  else if (matrix.type == CUDA_R_16F)
    walk(reinterpret_cast<Float16 *>(matrix.data));
  else
    walk(reinterpret_cast<BFloat16 *>(matrix.data));
}

template <typename T, typename Stored>
T widen(Stored value) {
  if constexpr (sizeof(Stored) == 2)
    return float(value);
  else
    return static_cast<T>(value);
}

/// `a` holds a panel of `tileRows` rows column by column, and `b` one of `tileColumns` columns row
/// by row.
template <typename T>
void multiplyTile(const T *a, const T *b, int64_t depth, T *sums, int64_t leading) {
  T tile[tileColumns][tileRows] = {};
  for (int64_t k = 0; k < depth; ++k, a += tileRows, b += tileColumns)
    for (int64_t column = 0; column < tileColumns; ++column)
      for (int64_t row = 0; row < tileRows; ++row)
        tile[column][row] = std::fma(a[row], b[column], tile[column][row]);
  for (int64_t column = 0; column < tileColumns; ++column)
    std::copy_n(tile[column], tileRows, sums + column * leading);
}

template <typename T>
T activate(const Product &product, T x) {
  // cuBLASLt's ReLU turns NaN into 0, and its GELU is the tanh approximation.
  if (product.relu)
    return x > 0 ? x : 0;
  if (product.gelu)
    return x / 2 *
           (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<T>) * (x + T(0.044715) * x * x * x)));
  return x;
}

template <typename T>
void computeIn(const Product &product) {
  int64_t m = roundUp(product.d.rows, tileRows);
  int64_t n = roundUp(product.d.columns, tileColumns);
  int64_t depth = product.a.columns;
  std::vector<T> a(m * depth), b(n * depth), sums(m * n);
  for (int64_t batch = 0; batch < product.batchCount; ++batch) {
    forEachElement(product.a, batch, [&](auto value, int64_t row, int64_t k) {
      a[(row / tileRows * depth + k) * tileRows + row % tileRows] = widen<T>(value);
    });
    forEachElement(product.b, batch, [&](auto value, int64_t k, int64_t column) {
      b[(column / tileColumns * depth + k) * tileColumns + column % tileColumns] = widen<T>(value);
    });
    for (int64_t row = 0; row < m; row += tileRows)
      for (int64_t column = 0; column < n; column += tileColumns)
        multiplyTile(&a[row * depth], &b[column * depth], depth, &sums[column * m + row], m);
    for (T &sum : sums)
      sum *= static_cast<T>(product.alpha);
    auto add = [&](const Matrix &term, double scale) {
      if (term.data)
        forEachElement(term, batch, [&](auto value, int64_t row, int64_t column) {
          sums[column * m + row] += static_cast<T>(scale) * widen<T>(value);
        });
    };
    add(product.c, product.beta);
    add(product.bias, 1);
    forEachElement(product.d, batch, [&]<typename S>(S &value, int64_t row, int64_t column) {
      value = S(activate(product, sums[column * m + row]));
    });
  }
}

} // namespace

void compute(const Product &product) {
  product.d.type == CUDA_R_64F ? computeIn<double>(product) : computeIn<float>(product);
}

} // namespace meshfuse::emulator
