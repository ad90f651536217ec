// The element types of tensors, and the ways to reduce them.

#ifndef MESHFUSE_LAYOUT_ELEMENTTYPE_H
#define MESHFUSE_LAYOUT_ELEMENTTYPE_H

#include <cstdint>
#include <string_view>

namespace meshfuse {

/// Integers are signed. An I1 takes one byte, which holds 0 or 1.
enum class ElementType : uint8_t { F64, F32, F16, BF16, I64, I32, I8, I1 };

/// Max and Min propagate NaN. Integers wrap. On I1, Sum and Max are "or"; Prod and Min are "and".
enum class Reduction : uint8_t { Sum, Prod, Max, Min };

int64_t byteWidth(ElementType type);
bool isFloat(ElementType type);
/// Whether `type` is F16 or BF16, which are computed and accumulated in F32.
bool isHalf(ElementType type);

/// The spellings of the IR: "bf16", "sum".
std::string_view nameOf(ElementType type);
std::string_view nameOf(Reduction reduction);

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_ELEMENTTYPE_H
