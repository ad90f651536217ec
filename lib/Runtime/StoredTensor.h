// What the readers of tensor files do alike.

#ifndef MESHFUSE_LIB_RUNTIME_STOREDTENSOR_H
#define MESHFUSE_LIB_RUNTIME_STOREDTENSOR_H

#include "meshfuse/Runtime/HostTensor.h"
#include "meshfuse/Support/File.h"

namespace meshfuse::runtime {

/// The dense row-major tensor in `bytes`, which are part of `file`. Checks that the shape is within
/// limits and fills the bytes exactly, and that booleans are 0 or 1.
Expected<HostTensor> viewStoredTensor(const MappedFile &file, std::span<const std::byte> bytes,
                                      ElementType type, Shape shape);

/// Writes `header`, then the elements of each tensor in row-major order.
Status writeStoredTensors(const std::string &path, const std::string &header,
                          std::vector<HostTensor> tensors);

/// Both take at most 8 bytes.
uint64_t readLittleEndian(std::span<const std::byte> bytes);
std::string toLittleEndian(uint64_t value, size_t bytes);

std::string_view asText(std::span<const std::byte> bytes);
/// The start of `text` in quotes, fit for a message whatever it holds.
std::string quote(std::string_view text);
/// Ignores letter case. `extension` is in lower case and has its dot.
bool hasExtension(const std::string &path, std::string_view extension);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_STOREDTENSOR_H
