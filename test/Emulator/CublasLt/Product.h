// One call of cublasLtMatmul: D = epilogue(alpha * A * B + beta * C), for each index of a batch.

#ifndef MESHFUSE_TEST_EMULATOR_CUBLASLT_PRODUCT_H
#define MESHFUSE_TEST_EMULATOR_CUBLASLT_PRODUCT_H

#include <cstddef>
#include <cstdint>
#include <library_types.h>

namespace meshfuse::emulator {

/// An operand after any transposition. Strides are in elements.
struct Matrix {
  cudaDataType_t type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 0;
  int64_t batchStride = 0;
  uint64_t address = 0;
  /// The host memory behind `address`; null for an operand that is not read.
  std::byte *data = nullptr;

  int64_t elementBytes() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
};

struct Product {
  Matrix a, b, c, d;
  /// Has D's shape, with a column stride of 0.
  Matrix bias;
  int64_t batchCount = 1;
  double alpha = 1;
  double beta = 0;
  bool relu = false;
  bool gelu = false;
};

/// Accumulates in double for doubles, and in float otherwise.
void compute(const Product &product);

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_CUBLASLT_PRODUCT_H
