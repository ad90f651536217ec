// The kernels of an executable, and how they are called.

#ifndef MESHFUSE_EXECUTABLE_KERNEL_H
#define MESHFUSE_EXECUTABLE_KERNEL_H

#include "meshfuse/Layout/ElementType.h"

#include <array>
#include <string>
#include <variant>
#include <vector>

namespace meshfuse {

/// The calling convention on CPUs. A call does the work items from `begin` up to `end`; disjoint
/// ranges may run on different threads at once. Buffers need only their element type's alignment.
using CpuKernelFunction = void (*)(void *const *buffers, const int64_t *origins, void *workspace,
                                   int64_t begin, int64_t end);

/// One call of a function in `Executable::code`. On CUDA its parameters are a pointer for each
/// buffer, aligned to 16 bytes, then the workspace pointer, then a 64-bit integer for each origin.
struct Launch {
  std::string symbol;
  /// CPU only.
  int64_t workItems = 1;
  /// CUDA only.
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t dynamicSharedBytes = 0;

  bool operator==(const Launch &) const = default;
};

/// Launches that run one after another.
struct GeneratedKernel {
  std::vector<Launch> launches;
  /// Memory that the launches share. It holds garbage when the first begins.
  int64_t workspaceBytes = 0;
  uint32_t originCount = 0;

  bool operator==(const GeneratedKernel &) const = default;
};

/// `result = activation(lhs * rhs + bias)` for each index of the batch, by oneDNN or cuBLASLt.
/// No size is zero. Half types accumulate in f32.
struct ProductKernel {
  /// Strides are in elements. One of the two is 1, and the other spans at least a row or column.
  struct Matrix {
    /// Which of the step's buffers holds it.
    uint32_t buffer = 0;
    int64_t rowStride = 0;
    int64_t columnStride = 1;

    bool operator==(const Matrix &) const = default;
  };

  /// An operand that does not vary along the dimension has stride 0.
  struct BatchDim {
    int64_t size = 1;
    int64_t lhsStride = 0;
    int64_t rhsStride = 0;
    int64_t resultStride = 0;

    bool operator==(const BatchDim &) const = default;
  };

  enum class Activation : uint8_t { None, GeluTanh };

  ElementType operandType = ElementType::F32;
  /// The operands' type, or F32.
  ElementType resultType = ElementType::F32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  /// m x k, k x n, and m x n with a column stride of 1.
  Matrix lhs;
  Matrix rhs;
  Matrix result;
  std::vector<BatchDim> batch;
  /// The buffer of `n` elements of the result's type that is added to each row; -1 for none.
  int32_t bias = -1;
  Activation activation = Activation::None;

  bool operator==(const ProductKernel &) const = default;
};

struct Kernel {
  /// How far it reaches into each of the step's buffers.
  std::vector<int64_t> bufferBytes;
  std::variant<GeneratedKernel, ProductKernel> body;

  bool operator==(const Kernel &) const = default;
};

} // namespace meshfuse

#endif // MESHFUSE_EXECUTABLE_KERNEL_H
