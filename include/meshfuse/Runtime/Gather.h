// Looking at an array whose shards are in several processes.
//
// Where MPI joins the processes, all of them call these in the same order. Elsewhere they see this
// process alone.

#ifndef MESHFUSE_RUNTIME_GATHER_H
#define MESHFUSE_RUNTIME_GATHER_H

#include "meshfuse/Runtime/Array.h"

namespace meshfuse {

enum class Replicas : uint8_t {
  /// Every device's own shard travels.
  All,
  /// One shard stands for all of its replicas.
  One,
};

/// On process 0, an array of the same layout whose shards are all local; nothing on the others.
Expected<std::optional<Array>> gatherOnFirst(const Array &array, Replicas replicas);

/// Fails on every process if two of them hold replicas whose hashes differ.
Status confirmReplicas(const Array &array);

/// Every process's `counts`, together.
Expected<std::map<DeviceId, int64_t>> gatherCounts(const Platform &platform,
                                                   std::map<DeviceId, int64_t> counts);

} // namespace meshfuse

#endif // MESHFUSE_RUNTIME_GATHER_H
