// The emulated cuBLASLt's products and rules.

#include "TestGpu.h"

#include <cmath>
#include <cublasLt.h>

namespace meshfuse::emulator {
namespace {

constexpr int m = 19, n = 5, k = 7, batches = 2;

std::vector<float> ramp(size_t count, int period) {
  std::vector<float> values;
  for (size_t i = 0; i < count; ++i)
    values.push_back(static_cast<float>(static_cast<int>(i) % period - (period >> 1)) / 4);
  return values;
}

/// D = GELU(A^T B + bias), where the batch shares B, and A and D have gaps between their columns.
struct Problem {
  int64_t leadingA = k + 2;
  int64_t strideD = (m + 1) * n;
  cudaDataType_t typeB = CUDA_R_32F;
  uint32_t promisedAlignment = 16;
  size_t offsetA = 16;
  size_t workspaceBytes = 1 << 20;

  std::vector<float> a = ramp(4 + batches * m * (k + 2), 11);
  std::vector<float> b = ramp(k * n, 7);
  std::vector<float> bias = ramp(m, 5);
  std::vector<float> d = std::vector<float>(batches * (m + 1) * n, 42);

  static cublasLtMatrixLayout_t layout(cudaDataType_t type, int rows, int columns, int64_t leading,
                                       int64_t stride) {
    cublasLtMatrixLayout_t made = nullptr;
    EXPECT_OK(cublasLtMatrixLayoutCreate(&made, type, rows, columns, leading));
    EXPECT_OK(
        cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4));
    EXPECT_OK(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                               &stride, 8));
    return made;
  }

  static cublasLtMatmulDesc_t operation(CUdeviceptr bias) {
    cublasLtMatmulDesc_t made = nullptr;
    int32_t transposed = CUBLAS_OP_T;
    uint32_t epilogue = CUBLASLT_EPILOGUE_GELU_BIAS;
    EXPECT_OK(cublasLtMatmulDescCreate(&made, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    EXPECT_OK(cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, 4));
    EXPECT_OK(cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4));
    EXPECT_OK(cublasLtMatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8));
    return made;
  }

  cublasLtMatmulPreference_t preference() const {
    cublasLtMatmulPreference_t made = nullptr;
    uint64_t allowance = 1 << 20;
    EXPECT_OK(cublasLtMatmulPreferenceCreate(&made));
    EXPECT_OK(cublasLtMatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                   &allowance, 8));
    EXPECT_OK(cublasLtMatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                                   &promisedAlignment, 4));
    return made;
  }

  cublasStatus_t run() {
    TestGpu gpu;
    cublasLtHandle_t handle = nullptr;
    EXPECT_OK(cublasLtCreate(&handle));
    cublasLtMatmulDesc_t product = operation(gpu.upload(bias));
    cublasLtMatrixLayout_t ofA = layout(CUDA_R_32F, k, m, leadingA, m * (k + 2));
    cublasLtMatrixLayout_t ofB = layout(typeB, k, n, k, 0);
    cublasLtMatrixLayout_t ofD = layout(CUDA_R_32F, m, n, m + 1, strideD);
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    if (cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle, product, ofA, ofB, ofD, ofD,
                                                               preference(), 1, &choice, &found))
      return status;
    float one = 1, zero = 0;
    CUdeviceptr result = gpu.upload(d);
    cublasStatus_t status = cublasLtMatmul(
        handle, product, &one, toPointer(gpu.upload(a) + offsetA), ofA, toPointer(gpu.upload(b)),
        ofB, &zero, toPointer(result), ofD, toPointer(result), ofD, &choice.algo,
        toPointer(TestGpu::allocate(1 << 20)), workspaceBytes, gpu.stream);
    d = gpu.download<float>(result, d.size());
    return status;
  }
};

TEST(CublasLt, MultipliesStridedBatchesWithAnEpilogue) {
  Problem p;
  EXPECT_OK(p.run());
  for (int column = 0; column < batches * n; ++column) {
    for (int row = 0; row < m; ++row) {
      double x = p.bias[row];
      for (int i = 0; i < k; ++i)
        x += p.a[4 + (column / n * m + row) * (k + 2) + i] * p.b[column % n * k + i];
      double gelu = 0.5 * x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
      EXPECT_NEAR(p.d[column * (m + 1) + row], gelu, 1e-6);
    }
    EXPECT_EQ(p.d[column * (m + 1) + m], 42);
  }
}

TEST(CublasLt, RulesHold) {
  EXPECT_REPORT(Problem{.leadingA = k - 1}.run(), CUBLAS_STATUS_INVALID_VALUE,
                "leading dimension of A");
  EXPECT_REPORT(Problem{.strideD = 0}.run(), CUBLAS_STATUS_INVALID_VALUE, "batch overlap");
  EXPECT_REPORT(Problem{.typeB = CUDA_R_16F}.run(), CUBLAS_STATUS_NOT_SUPPORTED, "types");
  EXPECT_REPORT(Problem{.promisedAlignment = 256}.run(), CUBLAS_STATUS_NOT_SUPPORTED,
                "A is not aligned to the 256 bytes");
  EXPECT_REPORT(Problem{.offsetA = 32}.run(), CUBLAS_STATUS_INVALID_VALUE,
                "cannot use A: it is out of bounds");
  EXPECT_REPORT(Problem{.workspaceBytes = 0}.run(), CUBLAS_STATUS_INVALID_VALUE, "workspace");
}

} // namespace
} // namespace meshfuse::emulator
