// Ownership of device memory.

#ifndef MESHFUSE_LIB_RUNTIME_DEVICEBUFFER_H
#define MESHFUSE_LIB_RUNTIME_DEVICEBUFFER_H

#include "Backend.h"
#include "MemoryLedger.h"

namespace meshfuse::runtime {

/// `bytes` on `device`, which keep `platform` alive and are released with the last copy of the
/// pointer. Null if `bytes` is zero.
inline Expected<std::shared_ptr<void>> allocateDeviceBuffer(const Platform &platform,
                                                            DeviceId device, int64_t bytes) {
  if (bytes == 0)
    return std::shared_ptr<void>();
  MF_ASSIGN(void *memory, platform.backend().allocate(device, bytes));
  platform.ledger().count(device, bytes);
  return std::shared_ptr<void>(memory, [=](void *held) {
    platform.backend().release(device, held, bytes);
    platform.ledger().count(device, -bytes);
  });
}

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_DEVICEBUFFER_H
