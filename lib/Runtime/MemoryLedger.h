// What a platform knows about its memory as a whole.

#ifndef MESHFUSE_LIB_RUNTIME_MEMORYLEDGER_H
#define MESHFUSE_LIB_RUNTIME_MEMORYLEDGER_H

#include "meshfuse/Runtime/Array.h"

#include <atomic>
#include <mutex>

namespace meshfuse::runtime {

/// An array that an executor made, and that nothing will write again.
struct FrozenArray {
  Array array;
  /// Of the local shards; worked out when it is first needed, under the ledger's lock.
  std::optional<std::array<uint64_t, 2>> digest;
};

/// Safe to use from several threads.
class MemoryLedger {
public:
  /// Adds `bytes`, which may be negative.
  void count(DeviceId device, int64_t bytes);
  std::map<DeviceId, int64_t> allocatedBytes() const;

  /// Names an executor. An address would not do: an array may outlive the executor that made it,
  /// and the next executor may then be allocated in the same place.
  using Owner = uint64_t;
  Owner newOwner() { return ++owners; }

  /// Returns an array of an executor other than `owner` with the layout and the contents of
  /// `array`, or else `array` itself, which others may then get for as long as the result is held.
  ///
  /// Contents are compared, and not the weights that they came from, because a host may change a
  /// weight between two bindings. Each process decides for its own shards.
  Expected<std::shared_ptr<const FrozenArray>> freeze(const Array &array, Owner owner);

private:
  struct Entry {
    std::weak_ptr<FrozenArray> frozen;
    Owner owner = 0;
  };

  std::atomic<Owner> owners = 0;
  mutable std::mutex countMutex;
  std::map<DeviceId, int64_t> bytesByDevice;
  /// Apart from the other lock, since dropping an array counts its bytes.
  std::mutex entryMutex;
  std::vector<Entry> entries;
};

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_MEMORYLEDGER_H
