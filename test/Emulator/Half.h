// The two 16-bit floating-point formats, rounded to nearest even.

#ifndef MESHFUSE_TEST_EMULATOR_HALF_H
#define MESHFUSE_TEST_EMULATOR_HALF_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace meshfuse::emulator {

/// What fresh memory and registers hold: a NaN in every floating-point type, and -1 otherwise.
constexpr uint8_t poisonByte = 0xff;

struct Float16 {
  uint16_t bits;

  explicit Float16(float value) : bits(std::bit_cast<uint16_t>(static_cast<_Float16>(value))) {}
  explicit operator float() const { return std::bit_cast<_Float16>(bits); }
};

struct BFloat16 {
  uint16_t bits;

  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Narrows so that rounding the result to 16 bits equals rounding `value` once.
inline float roundToOdd(double value) {
  auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value))
    return nearest;
  uint32_t towardZero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(towardZero | 1);
}

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_HALF_H
