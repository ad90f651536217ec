// Loops over strided blocks, a row at a time.

#include "Blocks.h"

#include "Reduce.h"
#include "meshfuse/Layout/Sharding.h"

#include <algorithm>
#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace meshfuse::runtime {
namespace {

/// A block this large leaves the caches before it is read again.
constexpr int64_t kUncachedBlockBytes = 8 << 20;

/// Like memcpy, but whole cache lines go straight to memory without being read first. memcpy does
/// that only for a single huge row.
void copyAroundCaches(std::byte *target, const std::byte *source, size_t bytes) {
  size_t done = 0;
#if defined(__x86_64__)
  constexpr size_t kLineBytes = 64;
  done = std::min(bytes, -reinterpret_cast<uintptr_t>(target) % kLineBytes);
  std::memcpy(target, source, done);
  for (size_t end = bytes - (bytes - done) % kLineBytes; done < end; done += sizeof(__m128i))
    _mm_stream_si128(reinterpret_cast<__m128i *>(target + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i *>(source + done)));
#endif
  std::memcpy(target + done, source + done, bytes - done);
}

/// Until this, other threads may not see what copyAroundCaches wrote.
void finishCopiesAroundCaches() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

template <size_t Width>
void copySpaced(std::byte *target, int64_t targetStride, const std::byte *source,
                int64_t sourceStride, int64_t count) {
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(target + index * targetStride, source + index * sourceStride, Width);
}

} // namespace

BlockLoop::BlockLoop(ElementType type, std::span<const int64_t> shape,
                     std::span<const int64_t> targetStrides, std::span<const int64_t> sourceStrides)
    : type(type), elements(elementCount(shape)) {
  int64_t width = byteWidth(type);
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] <= 1)
      continue;
    Loop loop{shape[dim], targetStrides[dim] * width, sourceStrides[dim] * width};
    if (!loops.empty() && loop.targetStride == loops.back().size * loops.back().targetStride &&
        loop.sourceStride == loops.back().size * loops.back().sourceStride)
      loops.back().size *= loop.size;
    else
      loops.push_back(loop);
  }
  if (loops.empty())
    loops.push_back({1, width, width});
}

bool BlockLoop::hasDenseRows() const {
  return loops[0].targetStride == byteWidth(type) && loops[0].sourceStride == byteWidth(type);
}

/// Calls `visit(targetOffset, sourceOffset, count)` for each run of the innermost loop.
template <typename Visit>
void BlockLoop::forEachRow(Interval part, Visit visit) const {
  if (part.size() == 0)
    return;
  std::array<int64_t, kMaxRank> index;
  int64_t target = 0;
  int64_t source = 0;
  auto move = [&](size_t level, int64_t distance) {
    index[level] += distance;
    target += distance * loops[level].targetStride;
    source += distance * loops[level].sourceStride;
  };
  for (int64_t level = 0, rest = part.begin; level < std::ssize(loops); ++level) {
    index[level] = 0;
    move(level, rest % loops[level].size);
    rest /= loops[level].size;
  }
  for (int64_t left = part.size();;) {
    int64_t count = std::min(left, loops[0].size - index[0]);
    visit(target, source, count);
    left -= count;
    if (left == 0)
      return;
    size_t level = 0;
    do {
      move(level, -index[level]);
      move(++level, 1);
    } while (index[level] == loops[level].size);
  }
}

void BlockLoop::copy(std::byte *target, const std::byte *source, Interval part) const {
  int64_t width = byteWidth(type);
  if (hasDenseRows() && bytes() >= kUncachedBlockBytes) {
    forEachRow(part, [&](int64_t to, int64_t from, int64_t count) {
      copyAroundCaches(target + to, source + from, count * width);
    });
    return finishCopiesAroundCaches();
  }
  if (hasDenseRows())
    return forEachRow(part, [&](int64_t to, int64_t from, int64_t count) {
      std::memcpy(target + to, source + from, count * width);
    });
  auto *copyRow = width == 1   ? copySpaced<1>
                  : width == 2 ? copySpaced<2>
                  : width == 4 ? copySpaced<4>
                               : copySpaced<8>;
  forEachRow(part, [&](int64_t to, int64_t from, int64_t count) {
    copyRow(target + to, loops[0].targetStride, source + from, loops[0].sourceStride, count);
  });
}

void BlockLoop::reduce(Reduction kind, std::byte *target, std::span<const std::byte *const> sources,
                       Interval part) const {
  if (sources.size() == 1)
    return copy(target, sources[0], part);
  bool dense = hasDenseRows();
  forEachRow(part, [&](int64_t to, int64_t from, int64_t count) {
    if (dense)
      return reduceRow(type, kind, target + to, sources, from, count);
    for (int64_t index = 0; index < count; ++index)
      reduceRow(type, kind, target + to + index * loops[0].targetStride, sources,
                from + index * loops[0].sourceStride, 1);
  });
}

int64_t offsetWithin(const Box &whole, const Box &part, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t dim = 0; dim < strides.size(); ++dim)
    offset += (part.dims[dim].begin - whole.dims[dim].begin) * strides[dim];
  return offset;
}

} // namespace meshfuse::runtime
