// Which process and which GPU each logical device is on.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_PLACEMENT_H
#define MESHFUSE_LIB_RUNTIME_CUDA_PLACEMENT_H

#include "meshfuse/Runtime/Platform.h"

namespace meshfuse::runtime::cuda {

/// The index of the process that drives `device`.
int processOf(const PlatformOptions &options, DeviceId device);
/// The ordinal of the GPU that holds `device`, in that process.
int gpuOf(const PlatformOptions &options, DeviceId device);
bool isLocal(const PlatformOptions &options, DeviceId device);
/// Checks that the GPUs of the local ones among `devices` are among the `found`.
Status checkGpuCount(const PlatformOptions &options, std::span<const DeviceId> devices, int found);

/// The devices that one process drives on one GPU. They share its streams and one NCCL rank.
struct Lane {
  int process = 0;
  int gpu = 0;
  /// Ascending.
  std::vector<DeviceId> devices;
};

/// An executable's devices, in lanes. Every process works out the same.
class Placement {
public:
  Placement(const PlatformOptions &options, const Executable &executable);

  /// By their lowest devices. A lane's index is its NCCL rank.
  const std::vector<Lane> &lanes() const { return allLanes; }
  /// Ascending.
  const std::vector<DeviceId> &devices() const { return allDevices; }
  /// Requires a device of the executable.
  int laneOf(DeviceId device) const;
  bool sharesGpus() const { return allLanes.size() < allDevices.size(); }
  /// Whether `exchange` may send anything from one lane to another.
  bool crossesLanes(const Exchange &exchange) const;

private:
  std::vector<Lane> allLanes;
  std::vector<DeviceId> allDevices;
  /// In the order of `allDevices`.
  std::vector<int> laneIndices;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_PLACEMENT_H
