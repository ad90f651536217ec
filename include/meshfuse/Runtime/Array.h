// A tensor that lives on devices.

#ifndef MESHFUSE_RUNTIME_ARRAY_H
#define MESHFUSE_RUNTIME_ARRAY_H

#include "meshfuse/Runtime/HostTensor.h"
#include "meshfuse/Runtime/Platform.h"

#include <functional>
#include <map>

namespace meshfuse {

/// Gives the part of a tensor that lies inside a box, so that nobody needs to hold all of it.
using BoxReader = std::function<Expected<HostTensor>(const Box &)>;

/// A layout, and the shards that this process's devices hold. Copies of an Array share the shards,
/// which live as long as any copy, whatever becomes of the executor that made them.
class Array {
public:
  /// Copies each device's box of `tensor` to it. With a partial sharding the first addend gets the
  /// value, and the others the reduction's identity.
  static Expected<Array> distribute(const Platform &platform, const HostTensor &tensor,
                                    const Sharding &sharding);
  /// The same, asking `read` only for the boxes that this process needs.
  static Expected<Array> distribute(const Platform &platform, const TensorLayout &layout,
                                    const BoxReader &read);
  /// Copies `shards`, one for each local device of the mesh. Replicas must be equal.
  static Expected<Array> fromShards(const Platform &platform, const TensorLayout &layout,
                                    const std::map<DeviceId, HostTensor> &shards);
  /// Uses the caller's device memory, which `owner` or the caller keeps alive: one dense shard for
  /// each local device of the mesh, aligned to its element type on CPUs and to 16 bytes on GPUs.
  static Expected<Array> wrap(const Platform &platform, const TensorLayout &layout,
                              const std::map<DeviceId, void *> &shards,
                              const std::shared_ptr<const void> &owner = {});
  /// Shards whose contents are undefined.
  static Expected<Array> allocate(const Platform &platform, const TensorLayout &layout);
  static Expected<Array> zeros(const Platform &platform, const TensorLayout &layout);

  const Platform &platform() const;
  const TensorLayout &layout() const;
  /// The devices of the mesh that this process drives, in mesh order.
  const std::vector<DeviceId> &devices() const;
  /// The address of the shard on `device`; null if it has none, or if the array was donated. It may
  /// be null for an empty shard.
  void *data(DeviceId device) const;

  /// A dense copy of one local shard.
  Expected<HostTensor> readShard(DeviceId device) const;
  /// A dense copy of the whole tensor, with addends reduced. The devices must be local.
  Expected<HostTensor> assemble() const;

  /// These overwrite the shards where they are, which is how state is reset or restored. Nothing
  /// else may use the array meanwhile.
  Status assign(const HostTensor &tensor);
  Status assign(const BoxReader &read);
  Status setToZero();

  /// Whether this array, or a copy of it, was given up to a run. Only its platform, layout and
  /// devices remain; every other use is an error.
  bool isDonated() const;
  /// Another array over the same shards, which a donation of this one leaves intact. Hold one for
  /// as long as you hold an address from `data`.
  Expected<Array> share() const;

private:
  struct Storage;
  explicit Array(std::shared_ptr<Storage> storage) : storage(std::move(storage)) {}
  friend class ArrayPool;

  std::shared_ptr<Storage> storage;
};

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_ARRAY_H
