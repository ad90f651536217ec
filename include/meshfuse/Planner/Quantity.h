// Numbers with units, as people write and read them.

#ifndef MESHFUSE_PLANNER_QUANTITY_H
#define MESHFUSE_PLANNER_QUANTITY_H

#include "meshfuse/Support/Error.h"

#include <string_view>

namespace meshfuse::planner {

/// A bare number is in the first unit that is named here.
enum class Quantity : uint8_t {
  /// Bytes: "80GB" is 80 x 10^9, and "80 GiB" is 80 x 2^30.
  Size,
  /// Bytes a second: "600 GB/s", "200 Gbit/s".
  ByteRate,
  /// Operations a second: "312 TFLOP/s", "312 TFLOPS".
  OperationRate,
  /// Seconds: "5 us", "1.5ms", "2 min".
  Time,
};

/// The result is finite and not negative. Letter case does not matter, so the size "80Gb" is 80
/// gigabytes. Only a rate may be in bits, and "Gb/s" is refused since it may mean either. An error
/// says what was expected.
Expected<double> parseQuantity(std::string_view text, Quantity quantity);
/// A size, rounded to whole bytes.
Expected<int64_t> parseSize(std::string_view text);

/// About three digits and a unit: "1.50 GiB", "12.3 ms".
std::string formatQuantity(double value, Quantity quantity);
inline std::string formatSize(int64_t bytes) {
  return formatQuantity(static_cast<double>(bytes), Quantity::Size);
}
inline std::string formatTime(double seconds) { return formatQuantity(seconds, Quantity::Time); }

} // namespace meshfuse::planner

#endif // MESHFUSE_PLANNER_QUANTITY_H
