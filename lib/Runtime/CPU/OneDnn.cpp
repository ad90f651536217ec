// Products go through dnnl_sgemm. On AVX2 the matmul primitive calls the same code, and adds 0.4 us
// to a product of 1 us. The two entry points used here are the same in versions 2 and 3, so they
// are declared here, and one build loads either.

#include "CPU/OneDnn.h"

#include "SharedLibrary.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <numeric>

namespace meshfuse::runtime::cpu {
namespace {

/// The start of dnnl_version_t.
struct Version {
  int major, minor, patch;
  const char *hash;
  unsigned cpuRuntime;
};
constexpr unsigned kSequentialRuntime = 1;
constexpr unsigned kOpenMpRuntime = 2;

/// Threads cut a product at multiples of this, which is the widest vector.
constexpr int64_t kCutUnit = 16;
/// A core does about this many multiplications in the time that it takes to read a byte.
constexpr int64_t kMultiplicationsPerByte = 4;

/// A matrix as BLAS describes it.
struct Operand {
  char transposition = 'N';
  int64_t leadingDimension = 0;
};

/// The stride along a dimension of one element may be anything, but BLAS checks it.
std::optional<Operand> operandOf(const ProductKernel::Matrix &matrix, int64_t rows,
                                 int64_t columns) {
  int64_t rowStride = rows == 1 ? columns : matrix.rowStride;
  if ((columns == 1 || matrix.columnStride == 1) && rowStride >= columns)
    return Operand{'N', rowStride};
  if ((rows == 1 || matrix.rowStride == 1) && matrix.columnStride >= rows)
    return Operand{'T', matrix.columnStride};
  return std::nullopt;
}

/// One matrix of a batch, or some of its rows or columns.
struct Tile {
  const float *lhs;
  const float *rhs;
  const float *bias;
  float *result;
  int64_t m;
  int64_t n;
};

Tile matrixOf(const ProductKernel &product, void *const *buffers, int64_t index) {
  Tile tile{static_cast<const float *>(buffers[product.lhs.buffer]),
            static_cast<const float *>(buffers[product.rhs.buffer]),
            product.bias < 0 ? nullptr : static_cast<const float *>(buffers[product.bias]),
            static_cast<float *>(buffers[product.result.buffer]),
            product.m,
            product.n};
  for (size_t axis = product.batch.size(); axis-- > 0;) {
    const auto &dim = product.batch[axis];
    int64_t coordinate = index % dim.size;
    index /= dim.size;
    tile.lhs += coordinate * dim.lhsStride;
    tile.rhs += coordinate * dim.rhsStride;
    tile.result += coordinate * dim.resultStride;
  }
  return tile;
}

/// Cuts along the longer side, so that the operand which every part reads is the smaller one.
Tile partOf(const ProductKernel &product, Tile tile, int64_t part, int64_t parts) {
  bool byRows = product.m >= product.n;
  int64_t &length = byRows ? tile.m : tile.n;
  int64_t units = (length + kCutUnit - 1) / kCutUnit;
  int64_t begin = units * part / parts * kCutUnit;
  length = std::min(length, units * (part + 1) / parts * kCutUnit) - begin;
  if (byRows) {
    tile.lhs += begin * product.lhs.rowStride;
    tile.result += begin * product.result.rowStride;
  } else {
    tile.rhs += begin * product.rhs.columnStride;
    tile.bias += tile.bias ? begin : 0;
    tile.result += begin;
  }
  return tile;
}

/// Roughly the time that `matrices` products take, in bytes read.
int64_t costOf(const ProductKernel &product, int64_t matrices) {
  auto m = static_cast<double>(product.m);
  auto n = static_cast<double>(product.n);
  auto k = static_cast<double>(product.k);
  double each = m * n * k / kMultiplicationsPerByte + (m * k + k * n + m * n) * sizeof(float);
  return static_cast<int64_t>(std::min(each * static_cast<double>(matrices), 1e18));
}

/// The OpenMP function that oneDNN's own calls reach: the process's comes before its dependency's.
template <typename Function>
Status resolveOpenMp(const SharedLibrary &library, const char *symbol, Function *&function) {
  function = reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, symbol));
  return function ? Status() : library.resolve(symbol, function);
}

} // namespace

struct OneDnn::Functions {
  int (*sgemm)(char, char, int64_t, int64_t, int64_t, float, const float *, int64_t, const float *,
               int64_t, float, float *, int64_t) = nullptr;
  int (*getThreadLimit)() = [] { return 1; };
  void (*setThreadLimit)(int) = [](int) {};

  /// Returns oneDNN's status.
  int multiply(const ProductKernel &product, const Tile &tile) const {
    if (tile.m == 0 || tile.n == 0)
      return 0;
    Operand lhs = *operandOf(product.lhs, product.m, product.k);
    Operand rhs = *operandOf(product.rhs, product.k, product.n);
    int64_t resultStride = operandOf(product.result, product.m, product.n)->leadingDimension;
    if (tile.bias)
      for (int64_t row = 0; row < tile.m; ++row)
        std::memmove(tile.result + row * resultStride, tile.bias, tile.n * sizeof(float));
    // The limit is the calling thread's own, and that thread may be the host's.
    int threadLimit = getThreadLimit();
    setThreadLimit(1);
    int status = sgemm(lhs.transposition, rhs.transposition, tile.m, tile.n, product.k, 1, tile.lhs,
                       lhs.leadingDimension, tile.rhs, rhs.leadingDimension, tile.bias ? 1 : 0,
                       tile.result, resultStride);
    setThreadLimit(threadLimit);
    return status;
  }
};

Expected<OneDnn> OneDnn::open() {
  MF_ASSIGN(SharedLibrary library, SharedLibrary::open("oneDNN, which does the matrix products",
                                                       {"libdnnl.so.3", "libdnnl.so.2"}));
  auto functions = std::make_shared<Functions>();
  const Version *(*version)() = nullptr;
  MF_TRY(library.resolve("dnnl_version", version));
  MF_TRY(library.resolve("dnnl_sgemm", functions->sgemm));
  if (version()->cpuRuntime == kOpenMpRuntime) {
    MF_TRY(resolveOpenMp(library, "omp_get_max_threads", functions->getThreadLimit));
    MF_TRY(resolveOpenMp(library, "omp_set_num_threads", functions->setThreadLimit));
  } else if (version()->cpuRuntime != kSequentialRuntime) {
    return Error("this build of oneDNN would start threads of its own; install one whose CPU "
                 "runtime is OpenMP or sequential");
  }
  OneDnn handle;
  handle.functions = std::move(functions);
  return handle;
}

Status OneDnn::checkSupported(const ProductKernel &product) {
  if (product.operandType != ElementType::F32 || product.resultType != ElementType::F32)
    return Error("the CPU's library products take f32, not ", nameOf(product.operandType));
  if (product.activation != ProductKernel::Activation::None)
    return Error("the CPU's library products have no activation");
  std::optional<Operand> result = operandOf(product.result, product.m, product.n);
  if (!operandOf(product.lhs, product.m, product.k) ||
      !operandOf(product.rhs, product.k, product.n) || !result || result->transposition != 'N')
    return Error("the CPU's library products cannot take these strides");
  return {};
}

Status OneDnn::multiply(const ProductKernel &product, void *const *buffers,
                        const Crew &crew) const {
  int64_t matrices = 1;
  for (const ProductKernel::BatchDim &dim : product.batch)
    matrices *= dim.size;
  int64_t cost = costOf(product, matrices);
  // Every part packs an operand again, so there are just enough for equal shares.
  int64_t threads = crew.threadsFor(cost);
  int64_t parts = matrices >= 4 * threads ? 1 : threads / std::gcd(threads, matrices);
  std::atomic<int> failure = 0;
  crew.share(matrices * parts, cost, [&](Interval items) {
    for (int64_t item = items.begin; item < items.end; ++item) {
      Tile tile = partOf(product, matrixOf(product, buffers, item / parts), item % parts, parts);
      if (int status = functions->multiply(product, tile))
        failure = status;
    }
  });
  if (failure != 0)
    return Error("oneDNN's sgemm failed with status ", failure.load());
  return {};
}

} // namespace meshfuse::runtime::cpu
