// Rows are reduced a tile at a time, so that what accumulates stays in the first-level cache. The
// loops are compiled for each vector width, and the loader picks the widest that the CPU has.

#include "Reduce.h"

#include "meshfuse/Runtime/Half.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#if defined(__x86_64__)
#define MF_FOR_EACH_VECTOR_WIDTH [[gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#else
#define MF_FOR_EACH_VECTOR_WIDTH
#endif

namespace meshfuse::runtime {
namespace {

constexpr int64_t kTileElements = 1024;

/// The type in which sums and products of T wrap.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, std::type_identity<T>,
                                    std::make_unsigned<T>>::type;

template <typename T, Reduction Kind>
[[gnu::always_inline]] inline T apply(T a, T b) {
  if constexpr (Kind == Reduction::Sum)
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  else if constexpr (Kind == Reduction::Prod)
    return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
  else // A NaN in `b` fails the comparison, and so is chosen too.
    return (Kind == Reduction::Max ? a > b : a < b) || std::isnan(a) ? a : b;
}

template <typename T, Reduction Kind>
[[gnu::always_inline]] inline void combineWith(void *target, const void *lhs, const void *rhs,
                                               int64_t count) {
#pragma omp simd
  for (int64_t index = 0; index < count; ++index)
    static_cast<T *>(target)[index] =
        apply<T, Kind>(static_cast<const T *>(lhs)[index], static_cast<const T *>(rhs)[index]);
}

template <typename T>
[[gnu::always_inline]] inline void combineAs(Reduction kind, void *target, const void *lhs,
                                             const void *rhs, int64_t count) {
  switch (kind) {
  case Reduction::Sum:
    return combineWith<T, Reduction::Sum>(target, lhs, rhs, count);
  case Reduction::Prod:
    return combineWith<T, Reduction::Prod>(target, lhs, rhs, count);
  case Reduction::Max:
    return combineWith<T, Reduction::Max>(target, lhs, rhs, count);
  case Reduction::Min:
    return combineWith<T, Reduction::Min>(target, lhs, rhs, count);
  }
}

/// On 0 and 1, "or" is Max and "and" is Min.
Reduction onBooleans(Reduction kind) {
  return kind == Reduction::Sum || kind == Reduction::Max ? Reduction::Max : Reduction::Min;
}

/// `target` may be `lhs`. The elements of a half type must have been widened.
MF_FOR_EACH_VECTOR_WIDTH
void combine(ElementType type, Reduction kind, void *target, const void *lhs, const void *rhs,
             int64_t count) {
  switch (type) {
  case ElementType::F64:
    return combineAs<double>(kind, target, lhs, rhs, count);
  case ElementType::F32:
  case ElementType::F16:
  case ElementType::BF16:
    return combineAs<float>(kind, target, lhs, rhs, count);
  case ElementType::I64:
    return combineAs<int64_t>(kind, target, lhs, rhs, count);
  case ElementType::I32:
    return combineAs<int32_t>(kind, target, lhs, rhs, count);
  case ElementType::I8:
  case ElementType::I1:
    return combineAs<int8_t>(type == ElementType::I1 ? onBooleans(kind) : kind, target, lhs, rhs,
                             count);
  }
}

MF_FOR_EACH_VECTOR_WIDTH
void widen(ElementType type, float *target, const std::byte *source, int64_t count) {
  const auto *halves = reinterpret_cast<const uint16_t *>(source);
  if (type == ElementType::F16)
    for (int64_t index = 0; index < count; ++index)
      target[index] = f16ToFloat(halves[index]);
  else
    for (int64_t index = 0; index < count; ++index)
      target[index] = bf16ToFloat(halves[index]);
}

MF_FOR_EACH_VECTOR_WIDTH
void narrow(ElementType type, std::byte *target, const float *source, int64_t count) {
  auto *halves = reinterpret_cast<uint16_t *>(target);
  if (type == ElementType::F16)
    for (int64_t index = 0; index < count; ++index)
      halves[index] = floatToF16(source[index]);
  else
    for (int64_t index = 0; index < count; ++index)
      halves[index] = floatToBf16(source[index]);
}

void reduceTile(ElementType type, Reduction kind, std::byte *target,
                std::span<const std::byte *const> sources, int64_t offset, int64_t count) {
  const std::byte *total = sources[0] + offset;
  for (const std::byte *source : sources.subspan(1)) {
    combine(type, kind, target, total, source + offset, count);
    total = target;
  }
}

void reduceHalfTile(ElementType type, Reduction kind, std::byte *target,
                    std::span<const std::byte *const> sources, int64_t offset, int64_t count) {
  alignas(64) std::array<float, kTileElements> total;
  alignas(64) std::array<float, kTileElements> addend;
  widen(type, total.data(), sources[0] + offset, count);
  for (const std::byte *source : sources.subspan(1)) {
    widen(type, addend.data(), source + offset, count);
    combine(type, kind, total.data(), total.data(), addend.data(), count);
  }
  narrow(type, target, total.data(), count);
}

template <typename T>
T identityAs(Reduction kind) {
  using Limits = std::numeric_limits<T>;
  switch (kind) {
  case Reduction::Sum: // 0 would turn -0 into 0.
    return static_cast<T>(-0.0);
  case Reduction::Prod:
    return 1;
  case Reduction::Max:
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  case Reduction::Min:
    break;
  }
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

template <typename T>
std::array<std::byte, 8> bytesOf(T value) {
  std::array<std::byte, 8> bytes{};
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

} // namespace

void reduceRow(ElementType type, Reduction kind, std::byte *target,
               std::span<const std::byte *const> sources, int64_t offset, int64_t count) {
  int64_t width = byteWidth(type);
  auto *reduce = isHalf(type) ? reduceHalfTile : reduceTile;
  for (int64_t done = 0; done < count; done += kTileElements)
    reduce(type, kind, target + done * width, sources, offset + done * width,
           std::min(kTileElements, count - done));
}

std::array<std::byte, 8> identityOf(ElementType type, Reduction kind) {
  switch (type) {
  case ElementType::F64:
    return bytesOf(identityAs<double>(kind));
  case ElementType::F32:
    return bytesOf(identityAs<float>(kind));
  case ElementType::F16:
    return bytesOf(floatToF16(identityAs<float>(kind)));
  case ElementType::BF16:
    return bytesOf(floatToBf16(identityAs<float>(kind)));
  case ElementType::I64:
    return bytesOf(identityAs<int64_t>(kind));
  case ElementType::I32:
    return bytesOf(identityAs<int32_t>(kind));
  case ElementType::I8:
    return bytesOf(identityAs<int8_t>(kind));
  case ElementType::I1:
    break;
  }
  return bytesOf(onBooleans(kind) == Reduction::Min);
}

} // namespace meshfuse::runtime
