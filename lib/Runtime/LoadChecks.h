// Whether a platform and its host have what an executable needs, before any of it is loaded.

#ifndef MESHFUSE_LIB_RUNTIME_LOADCHECKS_H
#define MESHFUSE_LIB_RUNTIME_LOADCHECKS_H

#include "meshfuse/Runtime/CustomKernel.h"
#include "meshfuse/Runtime/Platform.h"

namespace meshfuse::runtime {

/// The devices of `executable` that this process drives, ascending.
std::vector<DeviceId> listLocalDevices(const Executable &executable, const Platform &platform);

/// Verifies `executable`, and checks its target, its custom kernels, and the devices and memory
/// that it needs. Processes that MPI joins call this together, and confirm that they have the same.
Status checkLoadable(const Executable &executable, const Platform &platform,
                     const CustomKernels &customKernels);

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_LOADCHECKS_H
