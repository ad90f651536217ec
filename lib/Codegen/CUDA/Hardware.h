// The limits of the GPUs that the generated code runs on, and the figures that it is shaped for.

#ifndef MESHFUSE_CODEGEN_CUDA_HARDWARE_H
#define MESHFUSE_CODEGEN_CUDA_HARDWARE_H

#include <bit>
#include <cstdint>

namespace meshfuse::codegen::cuda {

constexpr int64_t kWarpSize = 32;
/// The widest load or store of a thread, and the alignment of every buffer.
constexpr int64_t kAccessBytes = 16;
constexpr int64_t kMaxBlocks = INT32_MAX;
/// An H100's. It only decides how work is cut up, so the code is right on any GPU.
constexpr int64_t kMultiprocessors = 132;
/// The threads of a block, where nothing calls for another number.
constexpr int64_t kBlockThreads = 256;

constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

/// The nearest powers of two at or above and at or below `n`; 1 for 0.
constexpr int64_t powerAbove(int64_t n) { return int64_t(std::bit_ceil(uint64_t(n))); }
constexpr int64_t powerBelow(int64_t n) { return n ? int64_t(std::bit_floor(uint64_t(n))) : 1; }

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_HARDWARE_H
