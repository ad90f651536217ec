// cuBLASLt's heuristic and product. The algorithm that the heuristic gives relies on all that it
// was promised: every declared alignment, and some workspace if any was allowed.

#include "CublasLt/Descriptors.h"
#include "CublasLt/Product.h"
#include "Half.h"

#include <algorithm>
#include <cstring>

using namespace meshfuse;
using namespace meshfuse::emulator;

namespace {

constexpr int invalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr int unsupported = CUBLAS_STATUS_NOT_SUPPORTED;
constexpr std::array<const char *, 5> operandNames = {"A", "B", "C", "D", "the bias"};

/// What a cublasLtMatmulAlgo_t holds.
struct Algorithm {
  /// Of the types, transpositions and epilogue that it was chosen for.
  uint64_t signature;
  uint64_t workspaceBytes;
  std::array<uint32_t, 5> alignments;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Problem {
  Product product;
  Operation *operation = nullptr;
  std::array<Layout *, 4> layouts = {};

  bool hasBias() const { return operation->epilogue & CUBLASLT_EPILOGUE_BIAS; }
  uint64_t signature() const {
    return std::hash<std::string>()(concat(product.a.type, ' ', product.d.type, ' ',
                                           operation->transposeA, operation->transposeB,
                                           operation->epilogue));
  }
};

std::array<Matrix *, 5> operandsOf(Product &p) { return {&p.a, &p.b, &p.c, &p.d, &p.bias}; }

Verdict describe(const Layout &layout, int32_t transposition, const char *name, Matrix &matrix) {
  MF_TRY(require(std::min(layout.rows, layout.columns) > 0 &&
                     std::max(layout.rows, layout.columns) <= INT32_MAX && layout.batchCount > 0,
                 invalid, "the sizes of ", name, " must be from 1 to 2^31 - 1"));
  MF_TRY(require(layout.order == CUBLASLT_ORDER_COL || layout.order == CUBLASLT_ORDER_ROW,
                 unsupported, "the order of ", name, " is not emulated"));
  MF_TRY(require(transposition == CUBLAS_OP_N || transposition == CUBLAS_OP_T, invalid,
                 "the transposition of ", name, " must be CUBLAS_OP_N or CUBLAS_OP_T"));
  bool byRows = layout.order == CUBLASLT_ORDER_ROW;
  auto rows = static_cast<int64_t>(layout.rows);
  auto columns = static_cast<int64_t>(layout.columns);
  MF_TRY(require(layout.leading >= (byRows ? columns : rows), invalid, "the leading dimension of ",
                 name, ", ", layout.leading, ", is too small for ", rows, "x", columns));
  MF_TRY(require(layout.batchStride >= 0, unsupported, name, " has a negative batch stride"));
  matrix = {layout.type,
            rows,
            columns,
            byRows ? layout.leading : 1,
            byRows ? 1 : layout.leading,
            layout.batchCount > 1 ? layout.batchStride : 0};
  if (transposition == CUBLAS_OP_T) {
    std::swap(matrix.rows, matrix.columns);
    std::swap(matrix.rowStride, matrix.columnStride);
  }
  return {};
}

Verdict checkTypes(const Operation &operation, const Product &p) {
  bool isHalf = p.a.type == CUDA_R_16F || p.a.type == CUDA_R_16BF;
  bool isDouble = p.a.type == CUDA_R_64F;
  MF_TRY(require((isHalf || isDouble || p.a.type == CUDA_R_32F) && p.b.type == p.a.type &&
                     p.c.type == p.d.type &&
                     (p.d.type == p.a.type || (isHalf && p.d.type == CUDA_R_32F)),
                 unsupported, "there is no product of the types ", p.a.type, " and ", p.b.type,
                 " into ", p.d.type));
  return require(operation.computeType == (isDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) &&
                     operation.scaleType == (isDouble ? CUDA_R_64F : CUDA_R_32F),
                 unsupported, "the compute and scale types must be 64F for doubles, else 32F");
}

Verdict describeEpilogue(Problem &problem) {
  Product &p = problem.product;
  uint32_t epilogue = problem.operation->epilogue;
  uint32_t activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS;
  p.relu = activation == CUBLASLT_EPILOGUE_RELU;
  p.gelu = activation == CUBLASLT_EPILOGUE_GELU;
  if (epilogue == CUBLASLT_EPILOGUE_DEFAULT)
    return {};
  MF_TRY(require(p.relu || p.gelu || epilogue == CUBLASLT_EPILOGUE_BIAS, unsupported, "epilogue ",
                 epilogue, " is not emulated"));
  p.bias = {p.d.type, p.d.rows, p.d.columns, 1, 0, 0, problem.operation->bias};
  return require(problem.layouts[3]->order == CUBLASLT_ORDER_COL, unsupported,
                 "a row-major D allows no epilogue");
}

Verdict describe(Machine &machine, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                 const std::array<cublasLtMatrixLayout_t, 4> &layouts, Problem &problem) {
  MF_TRY(machine.checkContext().as(CUBLAS_STATUS_EXECUTION_FAILED));
  MF_TRY(descriptors<cublasLtContext>().check(handle, CUBLAS_STATUS_NOT_INITIALIZED));
  MF_TRY(require(handle->gpu == Machine::currentGpu(), invalid, "the handle belongs to GPU ",
                 handle->gpu, ", but GPU ", Machine::currentGpu(), " is current"));
  MF_TRY(open(operation, problem.operation));
  Product &p = problem.product;
  std::array<int32_t, 4> transpositions = {problem.operation->transposeA,
                                           problem.operation->transposeB, CUBLAS_OP_N, CUBLAS_OP_N};
  for (size_t i = 0; i < layouts.size(); ++i) {
    MF_TRY(open(layouts[i], problem.layouts[i]));
    MF_TRY(describe(*problem.layouts[i], transpositions[i], operandNames[i], *operandsOf(p)[i]));
    p.batchCount = problem.layouts[0]->batchCount;
    MF_TRY(require(problem.layouts[i]->batchCount == p.batchCount, invalid,
                   "the batch counts differ"));
  }
  MF_TRY(require(p.a.columns == p.b.rows && p.a.rows == p.d.rows && p.b.columns == p.d.columns &&
                     p.c.rows == p.d.rows && p.c.columns == p.d.columns,
                 invalid, "cannot multiply ", p.a.rows, "x", p.a.columns, " by ", p.b.rows, "x",
                 p.b.columns, " into ", p.d.rows, "x", p.d.columns));
  MF_TRY(require(p.batchCount == 1 || p.d.batchStride > 0, invalid,
                 "the matrices of D's batch overlap"));
  MF_TRY(checkTypes(*problem.operation, p));
  return describeEpilogue(problem);
}

/// Finds the operands that are used in the memory of `gpu`.
Verdict locate(const Machine &machine, int gpu, Product &product, int code) {
  std::array<uint64_t, 5> ends = {};
  for (size_t i = 0; i < ends.size(); ++i) {
    Matrix &m = *operandsOf(product)[i];
    if ((&m == &product.c && product.beta == 0) || (&m == &product.bias && m.address == 0))
      continue;
    int64_t last = (m.rows - 1) * m.rowStride + (m.columns - 1) * m.columnStride +
                   (product.batchCount - 1) * m.batchStride;
    uint64_t bytes = (last + 1) * m.elementBytes();
    MF_TRY(machine.memory.map(gpu, m.address, bytes, operandNames[i], code, m.data));
    ends[i] = m.address + bytes;
  }
  for (size_t i : {0, 1, 4})
    MF_TRY(require(ends[i] <= product.d.address || ends[3] <= operandsOf(product)[i]->address, code,
                   "D overlaps ", operandNames[i]));
  return {};
}

Verdict checkAlgorithm(const Algorithm &algorithm, Problem &problem, uint64_t workspace,
                       size_t workspaceBytes) {
  MF_TRY(require(algorithm.signature == problem.signature(), unsupported,
                 "the algorithm was not chosen for these types, transpositions and epilogue"));
  for (size_t i = 0; i < operandNames.size(); ++i) {
    const Matrix &m = *operandsOf(problem.product)[i];
    uint64_t needed = std::max<uint64_t>(algorithm.alignments[i], m.elementBytes());
    MF_TRY(require(m.address % needed == 0, unsupported, operandNames[i], " is not aligned to the ",
                   needed, " bytes that the heuristic was promised"));
  }
  MF_TRY(require(workspaceBytes >= algorithm.workspaceBytes, invalid, "the algorithm needs ",
                 algorithm.workspaceBytes, " bytes of workspace"));
  return require(workspaceBytes == 0 || workspace % 256 == 0, invalid,
                 "the workspace is not aligned to 256 bytes");
}

double readScale(const void *scale, cudaDataType_t type) {
  return type == CUDA_R_64F ? *static_cast<const double *>(scale)
                            : *static_cast<const float *>(scale);
}

struct PendingProduct {
  int gpu;
  Product product;
  uint64_t workspace;
  uint64_t workspaceBytes;

  Verdict run(bool computes) {
    const Machine &machine = Machine::get();
    int code = computes ? CUDA_ERROR_ILLEGAL_ADDRESS : invalid;
    MF_TRY(locate(machine, gpu, product, code));
    std::byte *scratch = nullptr;
    if (workspaceBytes > 0)
      MF_TRY(machine.memory.map(gpu, workspace, workspaceBytes, "the workspace", code, scratch));
    if (computes) {
      std::fill_n(scratch, workspaceBytes, std::byte{poisonByte});
      compute(product);
    }
    return {};
  }
  Step operator()(uint64_t) { return {run(true)}; }
};

} // namespace

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferenceHandle,
                                              int wanted, cublasLtMatmulHeuristicResult_t *results,
                                              int *found) {
  return libraryCall<cublasStatus_t>(__func__, [&](Machine &machine) -> Verdict {
    *found = 0;
    Problem problem;
    Preference *preference = nullptr;
    MF_TRY(describe(machine, handle, operation, {a, b, c, d}, problem));
    MF_TRY(open(preferenceHandle, preference));
    MF_TRY(require(wanted > 0, invalid, "no algorithm is asked for"));
    MF_TRY(require(problem.product.d.elementBytes() > 2 ||
                       !(preference->reductionSchemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE),
                   unsupported, "the reduction schemes let partial sums be rounded to 16 bits"));
    Algorithm algorithm = {problem.signature(),
                           std::min<uint64_t>(preference->maxWorkspaceBytes, 1024)};
    std::ranges::copy(preference->alignments, algorithm.alignments.begin());
    algorithm.alignments[4] = 1U << std::countr_zero(problem.operation->bias | 256);
    results[0] = {.workspaceSize = algorithm.workspaceBytes, .wavesCount = 1};
    std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
    *found = 1;
    return {};
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
                              const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  return libraryCall<cublasStatus_t>(__func__, [&](Machine &machine) -> Verdict {
    Problem problem;
    MF_TRY(describe(machine, handle, operation, {aLayout, bLayout, cLayout, dLayout}, problem));
    MF_TRY(machine.checkCurrentStream(stream).as(CUBLAS_STATUS_EXECUTION_FAILED));
    MF_TRY(require(alpha && beta && chosen, invalid, "expected alpha, beta and an algorithm"));
    MF_TRY(require(c != d || *problem.layouts[2] == *problem.layouts[3], invalid,
                   "C is D, but their layouts differ"));
    Product &product = problem.product;
    if (!problem.hasBias())
      product.bias.address = 0;
    MF_TRY(require(!problem.hasBias() || product.bias.address != 0, invalid, "there is no bias"));
    const std::array<const void *, 4> pointers = {a, b, c, d};
    for (size_t i = 0; i < pointers.size(); ++i)
      operandsOf(product)[i]->address = reinterpret_cast<uint64_t>(pointers[i]);
    product.alpha = readScale(alpha, problem.operation->scaleType);
    product.beta = readScale(beta, problem.operation->scaleType);
    Algorithm algorithm;
    std::memcpy(&algorithm, chosen, sizeof(algorithm));
    PendingProduct pending = {stream->gpu, product, reinterpret_cast<uint64_t>(workspace),
                              algorithm.workspaceBytes};
    MF_TRY(checkAlgorithm(algorithm, problem, pending.workspace, workspaceBytes));
    MF_TRY(pending.run(false));
    return machine.enqueue(stream, {.name = "cublasLtMatmul", .attempt = pending})
        .as(CUBLAS_STATUS_EXECUTION_FAILED);
  });
}
