// The verifier's stages, in the order they run. Each relies on what those before it proved.

#ifndef MESHFUSE_LIB_EXECUTABLE_CHECKS_H
#define MESHFUSE_LIB_EXECUTABLE_CHECKS_H

#include "ClassTable.h"

namespace meshfuse {

/// Any size or offset is at most this, so sums of a few cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

/// A kernel's launches, or its product's strides.
Status verifyKernel(const Executable &executable, const Kernel &kernel);
/// The indices, sizes and waits of each program by itself.
Status verifyPrograms(const Executable &executable, ClassTable &classes);
/// What the main program and the bind program read and write, with their calls expanded.
Status verifyAccesses(const Executable &executable);

/// `status`, with its error preceded by the joined `place`.
template <typename... Parts>
Status within(const Status &status, const Parts &...place) {
  return status.ok() ? status : status.error().at(concat(place...));
}

/// "tensor 3 ('bias')".
std::string describeTensor(const Executable &executable, size_t index);
/// "step 'add' at block.mlir:7:3".
std::string describe(const Step &step);
/// Fails with "kernel 7 does not exist; there are 3".
Status verifyIndex(const char *what, int64_t index, size_t count);
/// A file can hold any byte where an enumeration belongs.
Status verifyCode(const char *what, uint8_t value, uint8_t last);

template <typename Enum>
Status verifyEnum(const char *what, Enum value, Enum last) {
  return verifyCode(what, static_cast<uint8_t>(value), static_cast<uint8_t>(last));
}

} // namespace meshfuse

#endif // MESHFUSE_LIB_EXECUTABLE_CHECKS_H
