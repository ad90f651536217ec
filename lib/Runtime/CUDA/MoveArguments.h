// What the runtime's own kernels are given. Both the host and the GPU code include this.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_MOVEARGUMENTS_H
#define MESHFUSE_LIB_RUNTIME_CUDA_MOVEARGUMENTS_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers): the GPU code has no C++ library.

namespace meshfuse::runtime::cuda {

/// How many dimensions a kernel walks beside the contiguous one.
constexpr int kOuterDims = 3;
constexpr uint32_t kMoveBlockSize = 256;

// NOLINTBEGIN(modernize-avoid-c-arrays)
struct Strided {
  uint64_t address;
  /// In bytes, minor first.
  uint64_t strides[kOuterDims];
};

enum class CombineOp : uint32_t { Sum, Prod, Max, Min };

/// A thread moves one *unit* at a time: as many bytes as the kernel's name says.
struct MoveArguments {
  uint64_t units;
  uint64_t unitsPerRow;
  /// Minor first. The last follows from the others.
  uint64_t sizes[kOuterDims - 1];
  Strided to;
  /// What is copied, or the device's own addend.
  Strided own;
  /// The first of the other addends, which follow each other at `spacing` bytes.
  Strided staged;
  uint64_t spacing;
  uint32_t addends;
  /// The place of `own` among the addends; `addends` if it has none.
  uint32_t ownIndex;
  CombineOp op;
};
// NOLINTEND(modernize-avoid-c-arrays)

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_MOVEARGUMENTS_H
