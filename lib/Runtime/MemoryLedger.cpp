#include "MemoryLedger.h"

#include "Backend.h"

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace meshfuse::runtime {
namespace {

Status computeDigest(FrozenArray &frozen) {
  if (frozen.digest)
    return {};
  constexpr int64_t kPieceBytes = int64_t{4} << 20;
  const Array &array = frozen.array;
  XXH3_state_t state;
  XXH3_128bits_reset(&state);
  std::vector<std::byte> piece;
  for (DeviceId device : array.devices()) {
    const auto *shard = static_cast<const std::byte *>(array.data(device));
    int64_t bytes = array.layout().bytesOn(device);
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      piece.resize(std::min(kPieceBytes, bytes - done));
      MF_TRY(array.platform().backend().download(device, piece.data(), shard + done,
                                                 std::ssize(piece)));
      XXH3_128bits_update(&state, piece.data(), piece.size());
    }
  }
  XXH128_hash_t hash = XXH3_128bits_digest(&state);
  frozen.digest = {hash.low64, hash.high64};
  return {};
}

} // namespace

void MemoryLedger::count(DeviceId device, int64_t bytes) {
  std::scoped_lock lock(countMutex);
  bytesByDevice[device] += bytes;
}

std::map<DeviceId, int64_t> MemoryLedger::allocatedBytes() const {
  std::scoped_lock lock(countMutex);
  return bytesByDevice;
}

Expected<std::shared_ptr<const FrozenArray>> MemoryLedger::freeze(const Array &array, Owner owner) {
  auto fresh = std::make_shared<FrozenArray>(array);
  std::scoped_lock lock(entryMutex);
  std::erase_if(entries, [](const Entry &entry) { return entry.frozen.expired(); });
  for (const Entry &entry : entries) {
    std::shared_ptr<FrozenArray> known = entry.owner == owner ? nullptr : entry.frozen.lock();
    if (!known || known->array.layout() != array.layout())
      continue;
    MF_TRY(computeDigest(*fresh));
    MF_TRY(computeDigest(*known));
    if (known->digest == fresh->digest)
      return known;
  }
  entries.push_back({fresh, owner});
  return fresh;
}

} // namespace meshfuse::runtime
