#include "Hash.h"

#include "meshfuse/Executable/Format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace meshfuse::runtime {

uint64_t hashOf(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Expected<std::string> fingerprintOf(const Executable &executable) {
  MF_ASSIGN(std::vector<std::byte> bytes, serialize(executable));
  return concat("", std::hex, hashOf(bytes));
}

} // namespace meshfuse::runtime
