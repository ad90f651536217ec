// Conversions between f32 and the bits of f16 and bf16. Narrowing rounds to nearest even and keeps
// NaN. None has a branch that a vectoriser cannot turn into a select.

#ifndef MESHFUSE_RUNTIME_HALF_H
#define MESHFUSE_RUNTIME_HALF_H

#include <bit>
#include <cstdint>

namespace meshfuse {

inline float bf16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t floatToBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  bool isNaN = (bits & 0x7fffffffU) > 0x7f800000U;
  uint32_t rounded = bits + 0x7fffU + ((bits >> 16) & 1);
  return static_cast<uint16_t>((isNaN ? bits | 0x00400000U : rounded) >> 16);
}

inline float f16ToFloat(uint16_t bits) {
  uint32_t sign = (uint32_t{bits} & 0x8000U) << 16;
  uint32_t magnitude = uint32_t{bits} & 0x7fffU;
  uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3ff) * 0x1p-24F);
  uint32_t exponentShift = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
  uint32_t normal = (magnitude << 13) + (exponentShift << 23);
  return std::bit_cast<float>(sign | (magnitude < 0x400U ? subnormal : normal));
}

inline uint16_t floatToF16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = bits & 0x7fffffffU;
  // Beside 0.5 an f32 has the spacing of f16's subnormals, so this addition does their rounding.
  uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
  uint32_t normal = (magnitude - ((127U - 15U) << 23) + 0xfffU + ((magnitude >> 13) & 1)) >> 13;
  uint32_t finite = magnitude < (113U << 23) ? subnormal : normal;
  uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return static_cast<uint16_t>(((bits >> 16) & 0x8000U) |
                               (magnitude >= (143U << 23) ? special : finite));
}

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_HALF_H
