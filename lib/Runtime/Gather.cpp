#include "meshfuse/Runtime/Gather.h"

#include "ArrayStorage.h"
#include "Hash.h"
#include "meshfuse/Runtime/MpiGroup.h"

#include <set>

namespace meshfuse {
namespace {

/// The first device of the mesh that holds the same addend of the same box as `device`.
DeviceId firstReplicaOf(const Sharding &sharding, DeviceId device) {
  const Mesh &mesh = sharding.mesh;
  int64_t position = *mesh.positionOf(device);
  for (int axis : sharding.replicaAxes())
    position -= mesh.coordinate(position, axis) * mesh.stride(axis);
  return mesh.devices()[position];
}

Expected<int64_t> hashShard(const Array &array, DeviceId device) {
  MF_ASSIGN(HostTensor shard, runtime::viewShard(array, device));
  return static_cast<int64_t>(runtime::hashOf(std::span(shard.data(), shard.bytes())));
}

using Shards = std::map<DeviceId, HostTensor>;

/// Process 0 gets the shards of `devices`.
Expected<Shards> sendToFirst(MpiGroup &group, const Array &array,
                             const std::set<DeviceId> &devices) {
  const TensorLayout &layout = array.layout();
  Shards shards;
  std::vector<MpiGroup::Parcel> sends;
  std::vector<MpiGroup::Parcel> receives;
  for (DeviceId device : devices) {
    bool isLocal = array.platform().isLocal(device);
    if (!isLocal && group.rank() != 0)
      continue;
    MF_ASSIGN(HostTensor shard,
              isLocal ? array.readShard(device)
                      : HostTensor::allocate(layout.type, layout.boxOn(device)->shape()));
    std::span bytes(shard.mutableData(), shard.bytes());
    if (!isLocal)
      receives.push_back({group.processOf(device), bytes});
    else if (group.rank() != 0)
      sends.push_back({0, bytes});
    shards.emplace(device, std::move(shard));
  }
  MF_TRY(group.exchange(sends, receives, "gathering a result"));
  return shards;
}

} // namespace

Expected<std::optional<Array>> gatherOnFirst(const Array &array, Replicas replicas) {
  MpiGroup *group = MpiGroup::of(array.platform().options());
  if (!group)
    return array;
  const Sharding &sharding = array.layout().sharding;
  auto senderFor = [&](DeviceId device) {
    return replicas == Replicas::All ? device : firstReplicaOf(sharding, device);
  };
  std::set<DeviceId> senders;
  for (DeviceId device : sharding.mesh.devices())
    senders.insert(senderFor(device));
  auto shards = std::make_shared<Shards>();
  MF_ASSIGN(*shards, sendToFirst(*group, array, senders));
  if (group->rank() != 0)
    return std::nullopt;

  std::map<DeviceId, void *> addresses;
  for (DeviceId device : sharding.mesh.devices())
    addresses[device] = shards->at(senderFor(device)).mutableData();
  MF_ASSIGN(Platform host, Platform::create(Target::CPU, {.alone = true}));
  MF_ASSIGN(Array gathered, Array::wrap(host, array.layout(), addresses, shards));
  return gathered;
}

Status confirmReplicas(const Array &array) {
  MpiGroup *group = MpiGroup::of(array.platform().options());
  const Sharding &sharding = array.layout().sharding;
  if (!group || sharding.mesh.sizeOf(sharding.replicaAxes()) == 1)
    return {};
  // Each process speaks for one of its replicas of each shard.
  std::set<DeviceId> seen;
  std::map<DeviceId, int64_t> own;
  for (DeviceId device : array.devices())
    if (seen.insert(firstReplicaOf(sharding, device)).second) {
      MF_ASSIGN(own[device], hashShard(array, device));
    }
  MF_ASSIGN(auto hashes, gatherCounts(array.platform(), std::move(own)));
  for (auto [device, hash] : hashes)
    if (DeviceId first = firstReplicaOf(sharding, device); hashes[first] != hash)
      return Error("ranks ", group->processOf(first), " and ", group->processOf(device),
                   " hold different values for the replicas on devices ", first, " and ", device);
  return {};
}

Expected<std::map<DeviceId, int64_t>> gatherCounts(const Platform &platform,
                                                   std::map<DeviceId, int64_t> counts) {
  MpiGroup *group = MpiGroup::of(platform.options());
  if (!group)
    return counts;
  std::string own;
  for (auto [device, count] : counts)
    own += concat(device, ' ', count, ' ');
  MF_ASSIGN(std::vector<std::string> messages, group->allGather(own, "comparing the devices"));
  for (const std::string &message : messages) {
    auto words = withPlainNumbers(std::istringstream(message));
    for (DeviceId device = 0; words >> device;)
      words >> counts[device];
  }
  return counts;
}

} // namespace meshfuse
