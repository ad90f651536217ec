// Matrix products by cuBLASLt.

#include "CUDA/Product.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace meshfuse::runtime::cuda {
namespace {

using BatchDim = ProductKernel::BatchDim;

/// What NVIDIA recommends for Hopper. Only what the chosen algorithms use is allocated.
constexpr uint64_t kWorkspaceAllowance = 32 << 20;
/// All that a caller's memory promises.
constexpr int64_t kBufferAlignment = 16;
constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max();
constexpr std::string_view kDescribing = "describing a matrix product";

cudaDataType_t dataType(ElementType type) {
  switch (type) {
  case ElementType::F64:
    return CUDA_R_64F;
  case ElementType::F16:
    return CUDA_R_16F;
  case ElementType::BF16:
    return CUDA_R_16BF;
  default:
    return CUDA_R_32F;
  }
}

cublasLtEpilogue_t epilogueOf(const ProductKernel &kernel) {
  if (kernel.activation == ProductKernel::Activation::GeluTanh)
    return kernel.bias >= 0 ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return kernel.bias >= 0 ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// A single row or column may have two strides of 1, or any stride across it.
bool isRowMajor(const ProductKernel::Matrix &matrix, int64_t rows, int64_t columns) {
  return matrix.columnStride == 1 && (rows == 1 || matrix.rowStride >= columns);
}

int32_t transposition(const ProductKernel::Matrix &matrix, int64_t rows, int64_t columns) {
  return isRowMajor(matrix, rows, columns) ? CUBLAS_OP_N : CUBLAS_OP_T;
}

/// `Value` must be the very type that the library documents for `attribute`.
template <typename Value, typename Setter, typename Object, typename Attribute>
Status set(const CublasLt &library, Setter setter, const Object &object, Attribute attribute,
           std::type_identity_t<Value> value) {
  const auto *bytes = static_cast<const void *>(&value);
  return library.check(setter(object.get(), attribute, bytes, sizeof(value)), kDescribing);
}

bool continues(const BatchDim &inner, const BatchDim &outer) {
  return outer.lhsStride == inner.lhsStride * inner.size &&
         outer.rhsStride == inner.rhsStride * inner.size &&
         outer.resultStride == inner.resultStride * inner.size;
}

} // namespace

Expected<std::unique_ptr<Blas>> Blas::open(const Gpu &gpu) {
  MF_ASSIGN(CublasLt library, CublasLt::load(gpu.driver));
  cublasLtHandle_t handle = nullptr;
  MF_TRY(library.check(library.create(&handle), "opening " + gpu.name()));
  return std::make_unique<Blas>(Blas{gpu, library, gpu.own(handle, library.destroy)});
}

Expected<Product> Product::create(const Blas &blas, const ProductKernel &kernel) {
  if (std::max({kernel.m, kernel.n, kernel.k}) > kMaxExtent)
    return Error("cuBLASLt cannot multiply matrices with a side longer than ", kMaxExtent);
  if (!isFloat(kernel.operandType) ||
      (kernel.resultType != kernel.operandType && !isHalf(kernel.operandType)))
    return Error("cuBLASLt cannot multiply ", nameOf(kernel.operandType), " matrices into ",
                 nameOf(kernel.resultType));
  Product product(blas, kernel);
  product.splitBatch();
  MF_TRY(product.describe());
  MF_TRY(product.chooseAlgorithm());
  return product;
}

void Product::splitBatch() {
  std::vector<BatchDim> dims = kernel->batch;
  std::ranges::sort(dims, {}, &BatchDim::resultStride);
  for (const BatchDim &dim : dims) {
    if (dim.size == 1)
      continue;
    if (!looped.empty() && continues(looped.back(), dim) &&
        looped.back().size * dim.size <= kMaxExtent)
      looped.back().size *= dim.size;
    else
      looped.push_back(dim);
  }
  auto longest = std::ranges::max_element(looped, {}, &BatchDim::size);
  if (longest != looped.end() && longest->size <= kMaxExtent) {
    batched = *longest;
    looped.erase(longest);
  }
}

Status Product::describe() {
  const CublasLt &lt = blas->library;
  const ProductKernel &p = *kernel;
  bool isDouble = p.operandType == ElementType::F64;
  cublasLtMatmulDesc_t handle = nullptr;
  // Unlike its _FAST_ variants, CUBLAS_COMPUTE_32F never rounds f32 operands to TF32.
  MF_TRY(lt.check(lt.descCreate(&handle, isDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                isDouble ? CUDA_R_64F : CUDA_R_32F),
                  kDescribing));
  operation = blas->gpu.own(handle, lt.descDestroy);
  MF_TRY(set<int32_t>(lt, lt.descSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA,
                      transposition(p.rhs, p.k, p.n)));
  MF_TRY(set<int32_t>(lt, lt.descSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB,
                      transposition(p.lhs, p.m, p.k)));
  MF_TRY(set<uint32_t>(lt, lt.descSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                       epilogueOf(p)));
  MF_ASSIGN(lhs, describeMatrix(p.lhs, p.operandType, p.m, p.k, batched.lhsStride));
  MF_ASSIGN(rhs, describeMatrix(p.rhs, p.operandType, p.k, p.n, batched.rhsStride));
  MF_ASSIGN(result, describeMatrix(p.result, p.resultType, p.m, p.n, batched.resultStride));
  return {};
}

Expected<Owned<cublasLtMatrixLayout_t>> Product::describeMatrix(const ProductKernel::Matrix &matrix,
                                                                ElementType type, int64_t rows,
                                                                int64_t columns,
                                                                int64_t stride) const {
  const CublasLt &lt = blas->library;
  int64_t leading = matrix.columnStride;
  if (isRowMajor(matrix, rows, columns)) {
    std::swap(rows, columns);
    leading = matrix.rowStride;
  }
  cublasLtMatrixLayout_t handle = nullptr;
  MF_TRY(lt.check(
      lt.layoutCreate(&handle, dataType(type), rows, columns, columns == 1 ? rows : leading),
      kDescribing));
  Owned<cublasLtMatrixLayout_t> layout = blas->gpu.own(handle, lt.layoutDestroy);
  MF_TRY(set<int32_t>(lt, lt.layoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                      static_cast<int32_t>(batched.size)));
  MF_TRY(set<int64_t>(lt, lt.layoutSetAttribute, layout,
                      CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride));
  return layout;
}

/// The alignment of every matrix of an operand's batch.
uint32_t Product::alignment(ElementType type, int64_t BatchDim::*stride) const {
  int64_t bytes = std::gcd(kBufferAlignment, batched.*stride * byteWidth(type));
  for (const BatchDim &dim : looped)
    bytes = std::gcd(bytes, dim.*stride * byteWidth(type));
  return static_cast<uint32_t>(bytes);
}

Status Product::chooseAlgorithm() {
  const CublasLt &lt = blas->library;
  const ProductKernel &p = *kernel;
  cublasLtMatmulPreference_t handle = nullptr;
  MF_TRY(lt.check(lt.preferenceCreate(&handle), kDescribing));
  Owned<cublasLtMatmulPreference_t> preference = blas->gpu.own(handle, lt.preferenceDestroy);
  MF_TRY(set<uint64_t>(lt, lt.preferenceSetAttribute, preference,
                       CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceAllowance));
  uint32_t resultAlignment = alignment(p.resultType, &BatchDim::resultStride);
  const std::array<std::pair<cublasLtMatmulPreferenceAttributes_t, uint32_t>, 5> limits = {{
      // The other ways to split k add up in the result's type, or in an order that varies.
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(p.operandType, &BatchDim::rhsStride)},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(p.operandType, &BatchDim::lhsStride)},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, resultAlignment},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, resultAlignment},
  }};
  for (auto [attribute, value] : limits)
    MF_TRY(set<uint32_t>(lt, lt.preferenceSetAttribute, preference, attribute, value));
  // The heuristic takes the bias's alignment from its address, which it does not follow.
  if (p.bias >= 0)
    MF_TRY(setBias(kBufferAlignment));

  int found = 0;
  cublasStatus_t status = lt.getHeuristic(blas->handle.get(), operation.get(), rhs.get(), lhs.get(),
                                          result.get(), result.get(), handle, 1, &choice, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED)
    MF_TRY(lt.check(status, "choosing an algorithm"));
  if (found == 0 || choice.state != CUBLAS_STATUS_SUCCESS)
    return Error("cuBLASLt has no algorithm on ", blas->gpu.name(), " for a ", p.m, "x", p.k,
                 " by ", p.k, "x", p.n, " product of ", nameOf(p.operandType),
                 epilogueOf(p) == CUBLASLT_EPILOGUE_DEFAULT ? "" : " with a bias or GELU");
  return {};
}

Status Product::setBias(CUdeviceptr bias) const {
  const CublasLt &lt = blas->library;
  return set<const void *>(lt, lt.descSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                           toPointer(bias));
}

Status Product::launch(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace) const {
  static constexpr std::array<float, 2> kFloats = {1, 0};
  static constexpr std::array<double, 2> kDoubles = {1, 0};
  const ProductKernel &p = *kernel;
  bool isDouble = p.operandType == ElementType::F64;
  const void *one = isDouble ? static_cast<const void *>(&kDoubles[0]) : &kFloats[0];
  const void *zero = isDouble ? static_cast<const void *>(&kDoubles[1]) : &kFloats[1];
  if (p.bias >= 0)
    MF_TRY(setBias(buffers[p.bias]));

  int64_t calls = 1;
  for (const BatchDim &dim : looped)
    calls *= dim.size;
  for (int64_t call = 0; call < calls; ++call) {
    CUdeviceptr a = buffers[p.rhs.buffer];
    CUdeviceptr b = buffers[p.lhs.buffer];
    CUdeviceptr d = buffers[p.result.buffer];
    int64_t rest = call;
    for (const BatchDim &dim : looped) {
      int64_t index = rest % dim.size;
      rest /= dim.size;
      a += index * dim.rhsStride * byteWidth(p.operandType);
      b += index * dim.lhsStride * byteWidth(p.operandType);
      d += index * dim.resultStride * byteWidth(p.resultType);
    }
    MF_TRY(blas->library.check(
        blas->library.matmul(blas->handle.get(), operation.get(), one, toPointer(a), rhs.get(),
                             toPointer(b), lhs.get(), zero, toPointer(d), result.get(),
                             toPointer(d), result.get(), &choice.algo, toPointer(workspace),
                             choice.workspaceSize, blas->gpu.computeStream()),
        "a matrix product"));
  }
  return {};
}

} // namespace meshfuse::runtime::cuda
