#include "meshfuse/Layout/ElementType.h"

#include <array>

namespace meshfuse {

int64_t byteWidth(ElementType type) {
  constexpr std::array<int64_t, 8> widths = {8, 4, 2, 2, 8, 4, 1, 1};
  return widths[static_cast<size_t>(type)];
}

bool isFloat(ElementType type) { return type <= ElementType::BF16; }

bool isHalf(ElementType type) { return type == ElementType::F16 || type == ElementType::BF16; }

std::string_view nameOf(ElementType type) {
  constexpr std::array names = {"f64", "f32", "f16", "bf16", "i64", "i32", "i8", "i1"};
  return names[static_cast<size_t>(type)];
}

std::string_view nameOf(Reduction reduction) {
  constexpr std::array names = {"sum", "prod", "max", "min"};
  return names[static_cast<size_t>(reduction)];
}

} // namespace meshfuse
