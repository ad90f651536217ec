// Checks that a kernel can be launched, and that a product stays inside the bytes it declares.

#include "Checks.h"

#include <algorithm>

namespace meshfuse {
namespace {

constexpr uint64_t kMaxBlockThreads = 1024;

Status verifyLaunch(const Launch &launch, Target target) {
  if (launch.symbol.empty())
    return Error("a launch has no symbol");
  if (target == Target::CPU)
    return launch.workItems < 0 ? Error("'", launch.symbol, "' has negative work") : Status();
  uint64_t threads = 1;
  for (uint32_t extent : launch.block)
    threads = std::min(threads * extent, kMaxBlockThreads + 1);
  if (threads < 1 || threads > kMaxBlockThreads)
    return Error("a block of '", launch.symbol, "' must have 1 to ", kMaxBlockThreads, " threads");
  if (std::ranges::min(launch.grid) == 0)
    return Error("the grid of '", launch.symbol, "' is empty");
  return {};
}

Status verifyGenerated(const Executable &executable, const GeneratedKernel &kernel) {
  if (!kernel.launches.empty() && executable.code.empty())
    return Error("the executable has no code to launch");
  if (kernel.workspaceBytes < 0 || kernel.workspaceBytes > kMaxBytes)
    return Error("a workspace cannot have ", kernel.workspaceBytes, " bytes");
  for (const Launch &launch : kernel.launches)
    MF_TRY(verifyLaunch(launch, executable.target));
  return {};
}

/// One dimension of a strided array.
struct Strided {
  int64_t stride = 0;
  int64_t size = 0;
};

/// Checks that the array fits in `bytes` and, if it is written, that no element is written twice.
Status verifyReach(std::vector<Strided> dims, ElementType type, int64_t bytes, bool isWritten) {
  int64_t available = bytes / byteWidth(type);
  int64_t reach = 1;
  std::ranges::sort(dims, {}, &Strided::stride);
  for (auto [stride, size] : dims) {
    if (size < 1 || stride < 0)
      return Error("it has a dimension of size ", size, " and stride ", stride);
    if (isWritten && size > 1 && stride < reach)
      return Error("its elements overlap");
    if (available < reach || (stride > 0 && size - 1 > (available - reach) / stride))
      return Error("it reaches beyond the ", bytes, " bytes that the kernel declares");
    reach += (size - 1) * stride;
  }
  return {};
}

Status verifyMatrix(const Kernel &kernel, const ProductKernel::Matrix &matrix, int64_t rows,
                    int64_t columns, int64_t ProductKernel::BatchDim::*batchStride) {
  const auto &product = std::get<ProductKernel>(kernel.body);
  bool isResult = &matrix == &product.result;
  MF_TRY(verifyIndex("buffer", matrix.buffer, kernel.bufferBytes.size()));
  bool byRows = matrix.columnStride == 1 && matrix.rowStride >= columns;
  bool byColumns = matrix.rowStride == 1 && matrix.columnStride >= rows;
  if (isResult ? !byRows : !byRows && !byColumns)
    return Error("strides ", matrix.rowStride, " and ", matrix.columnStride, " do not suit its ",
                 rows, "x", columns, " elements");
  std::vector<Strided> dims = {{matrix.rowStride, rows}, {matrix.columnStride, columns}};
  for (const ProductKernel::BatchDim &dim : product.batch)
    dims.push_back({dim.*batchStride, dim.size});
  return verifyReach(std::move(dims), isResult ? product.resultType : product.operandType,
                     kernel.bufferBytes[matrix.buffer], isResult);
}

Status verifyBias(const Kernel &kernel, const ProductKernel &product) {
  if (product.bias == -1)
    return {};
  MF_TRY(verifyIndex("buffer", product.bias, kernel.bufferBytes.size()));
  return verifyReach({{1, product.n}}, product.resultType, kernel.bufferBytes[product.bias],
                     /*isWritten=*/false);
}

Status verifyProduct(const Kernel &kernel, const ProductKernel &product) {
  using Batch = ProductKernel::BatchDim;
  MF_TRY(verifyEnum("element type", product.operandType, ElementType::I1));
  MF_TRY(verifyEnum("activation", product.activation, ProductKernel::Activation::GeluTanh));
  if (product.resultType != product.operandType && product.resultType != ElementType::F32)
    return Error("a product's result must be f32, or of its operands' type");
  auto [m, n, k] = std::tuple(product.m, product.n, product.k);
  MF_TRY(within(verifyMatrix(kernel, product.lhs, m, k, &Batch::lhsStride), "the left operand"));
  MF_TRY(within(verifyMatrix(kernel, product.rhs, k, n, &Batch::rhsStride), "the right operand"));
  MF_TRY(within(verifyMatrix(kernel, product.result, m, n, &Batch::resultStride), "the result"));
  return within(verifyBias(kernel, product), "the bias");
}

} // namespace

Status verifyKernel(const Executable &executable, const Kernel &kernel) {
  for (int64_t bytes : kernel.bufferBytes)
    if (bytes < 0)
      return Error("it declares a buffer of ", bytes, " bytes");
  if (const auto *product = std::get_if<ProductKernel>(&kernel.body))
    return verifyProduct(kernel, *product);
  return verifyGenerated(executable, std::get<GeneratedKernel>(kernel.body));
}

} // namespace meshfuse
