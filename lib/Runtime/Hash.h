// A quick hash that is the same on every host.

#ifndef MESHFUSE_LIB_RUNTIME_HASH_H
#define MESHFUSE_LIB_RUNTIME_HASH_H

#include "meshfuse/Executable/Executable.h"

namespace meshfuse::runtime {

uint64_t hashOf(std::span<const std::byte> bytes);
/// The hash of the executable's file, in hexadecimal.
Expected<std::string> fingerprintOf(const Executable &executable);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_HASH_H
