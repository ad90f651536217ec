// The memory that an exchange needs where there are no collectives to leave it to.

#ifndef MESHFUSE_LAYOUT_STAGING_H
#define MESHFUSE_LAYOUT_STAGING_H

#include "meshfuse/Layout/Exchange.h"

namespace meshfuse {

/// `Exchange::stagingBytes` when reductions travel as dense messages too: between CPU processes,
/// and between devices that share GPUs.
int64_t messageStagingBytes(const Exchange &exchange, DeviceId device);

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_STAGING_H
