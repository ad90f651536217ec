// The machine that this process runs on.

#ifndef MESHFUSE_LIB_RUNTIME_HOST_H
#define MESHFUSE_LIB_RUNTIME_HOST_H

#include "meshfuse/Support/Error.h"

#include <cstdint>
#include <memory>

namespace meshfuse::runtime {

/// How many cores the process may use, within its affinity mask and its control groups' quota.
int hostCores();

/// Memory aligned to kScratchAlignment. Large blocks ask for huge pages.
Expected<void *> allocateHostMemory(int64_t bytes);
void releaseHostMemory(void *memory, int64_t bytes);
/// The same, released with the last copy of the pointer.
Expected<std::shared_ptr<void>> allocateSharedHostMemory(int64_t bytes);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_HOST_H
