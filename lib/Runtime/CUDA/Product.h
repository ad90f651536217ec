// Matrix products by cuBLASLt.
//
// Its epilogues need a column-major result, and a row-major matrix is its own transpose in
// column-major order. So the library computes result' = rhs' * lhs': its A is our rhs.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_PRODUCT_H
#define MESHFUSE_LIB_RUNTIME_CUDA_PRODUCT_H

#include "CUDA/CublasLt.h"
#include "CUDA/Gpu.h"
#include "meshfuse/Executable/Kernel.h"

#include <span>

namespace meshfuse::runtime::cuda {

/// cuBLASLt on one GPU.
struct Blas {
  static Expected<std::unique_ptr<Blas>> open(const Gpu &gpu);

  const Gpu &gpu;
  CublasLt library;
  Owned<cublasLtHandle_t> handle;
};

/// A ProductKernel with its descriptors made and its algorithm chosen.
class Product {
public:
  static Expected<Product> create(const Blas &blas, const ProductKernel &kernel);

  int64_t workspaceBytes() const { return static_cast<int64_t>(choice.workspaceSize); }
  /// Enqueues the product on the compute stream. `buffers` are aligned to 16 bytes, and `workspace`
  /// to 256.
  Status launch(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace) const;

private:
  Product(const Blas &blas, const ProductKernel &kernel) : blas(&blas), kernel(&kernel) {}

  void splitBatch();
  Status describe();
  Expected<Owned<cublasLtMatrixLayout_t>> describeMatrix(const ProductKernel::Matrix &matrix,
                                                         ElementType type, int64_t rows,
                                                         int64_t columns, int64_t stride) const;
  uint32_t alignment(ElementType type, int64_t ProductKernel::BatchDim::*stride) const;
  Status chooseAlgorithm();
  Status setBias(CUdeviceptr bias) const;

  const Blas *blas;
  const ProductKernel *kernel;
  /// The library takes one batch dimension. The host loops over the others.
  ProductKernel::BatchDim batched;
  std::vector<ProductKernel::BatchDim> looped;
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> lhs;
  Owned<cublasLtMatrixLayout_t> rhs;
  Owned<cublasLtMatrixLayout_t> result;
  cublasLtMatmulHeuristicResult_t choice{};
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_PRODUCT_H
