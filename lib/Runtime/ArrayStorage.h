// What stands behind an Array.

#ifndef MESHFUSE_LIB_RUNTIME_ARRAYSTORAGE_H
#define MESHFUSE_LIB_RUNTIME_ARRAYSTORAGE_H

#include "meshfuse/Runtime/Array.h"

#include <mutex>

namespace meshfuse {
namespace runtime {

/// The shards of an array, by position in its mesh.
struct ArrayMemory {
  std::vector<std::shared_ptr<void>> shards;
  /// Whether they belong to the host, and so can never hold another array.
  bool isWrapped = false;
};

/// What an array keeps when it is donated.
struct ArrayDescription {
  static Expected<std::shared_ptr<const ArrayDescription>> create(const Platform &platform,
                                                                  const TensorLayout &layout);

  Platform platform;
  TensorLayout layout;
  std::vector<DeviceId> devices;
};

/// The shard of the local `device` itself if the host can read it, or else a dense copy.
Expected<HostTensor> viewShard(const Array &array, DeviceId device);

} // namespace runtime

/// Copies of an Array have the same Storage. `Array::share` makes another, with the same memory.
struct Array::Storage {
  std::shared_ptr<const runtime::ArrayDescription> description;
  /// Null once donated.
  std::shared_ptr<const runtime::ArrayMemory> memory;
  /// Guards `memory`.
  std::mutex mutex;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_RUNTIME_ARRAYSTORAGE_H
