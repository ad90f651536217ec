// Between an Executable and the two sections of its file: the metadata, and the data.

#ifndef MESHFUSE_LIB_EXECUTABLE_ENCODING_H
#define MESHFUSE_LIB_EXECUTABLE_ENCODING_H

#include "meshfuse/Executable/Executable.h"

namespace meshfuse {

struct Encoding {
  /// A FlatBuffer of Schema.fbs.
  std::vector<std::byte> metadata;
  /// The data section, in pieces that point into the executable.
  std::vector<std::span<const std::byte>> data;
};

Expected<Encoding> encode(const Executable &executable);

/// Safe on any bytes, but checks only what it needs to build the result.
Expected<Executable> decode(std::span<const std::byte> metadata, std::span<const std::byte> data);

} // namespace meshfuse

#endif // MESHFUSE_LIB_EXECUTABLE_ENCODING_H
