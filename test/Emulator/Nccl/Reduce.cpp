// NCCL's element types and reductions.

#include "Half.h"
#include "Nccl/Transfer.h"

namespace meshfuse::emulator {
namespace {

/// Calls `visit` with a null pointer to the C++ type of `type`, if it has one.
template <typename Visit>
void withElementType(ncclDataType_t type, Visit visit) {
  auto tryType = [&]<typename T>(ncclDataType_t candidate, T *tag) {
    if (type == candidate)
      visit(tag);
  };
  tryType(ncclInt8, static_cast<int8_t *>(nullptr));
  tryType(ncclUint8, static_cast<uint8_t *>(nullptr));
  tryType(ncclInt32, static_cast<int32_t *>(nullptr));
  tryType(ncclUint32, static_cast<uint32_t *>(nullptr));
  tryType(ncclInt64, static_cast<int64_t *>(nullptr));
  tryType(ncclUint64, static_cast<uint64_t *>(nullptr));
  tryType(ncclFloat16, static_cast<Float16 *>(nullptr));
  tryType(ncclBfloat16, static_cast<BFloat16 *>(nullptr));
  tryType(ncclFloat32, static_cast<float *>(nullptr));
  tryType(ncclFloat64, static_cast<double *>(nullptr));
}

template <typename T>
T combine(ncclRedOp_t op, T a, T b) {
  if constexpr (std::is_class_v<T>) {
    return T(combine(op, float(a), float(b)));
  } else {
    if (op == ncclMin || op == ncclMax)
      return a != a || (op == ncclMin ? b < a : b > a) ? b : a;
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    return static_cast<T>(op == ncclSum ? Wrapping(a) + Wrapping(b) : Wrapping(a) * Wrapping(b));
  }
}

} // namespace

size_t elementBytes(ncclDataType_t type) {
  size_t bytes = 0;
  withElementType(type, [&]<typename T>(T *) { bytes = sizeof(T); });
  return bytes;
}

void reduce(ncclDataType_t type, ncclRedOp_t op, std::byte *total, const std::byte *next,
            size_t count) {
  withElementType(type, [&]<typename T>(T *) {
    auto *totals = reinterpret_cast<T *>(total);
    for (size_t i = 0; i < count; ++i)
      totals[i] = combine(op, totals[i], reinterpret_cast<const T *>(next)[i]);
  });
}

} // namespace meshfuse::emulator
