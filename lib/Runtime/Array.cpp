// Moves shards between host tensors and devices. Where the host can address device memory, strided
// data is copied straight to its place.

#include "meshfuse/Runtime/Array.h"

#include "ArrayPool.h"
#include "Blocks.h"
#include "DeviceBuffer.h"
#include "Reduce.h"
#include "meshfuse/Support/Memory.h"

#include <algorithm>

namespace meshfuse {

Expected<std::shared_ptr<const runtime::ArrayDescription>>
runtime::ArrayDescription::create(const Platform &platform, const TensorLayout &layout) {
  MF_TRY(layout.sharding.verify(layout.shape));
  auto description = std::make_shared<ArrayDescription>(platform, layout);
  std::ranges::copy_if(layout.sharding.mesh.devices(), std::back_inserter(description->devices),
                       [&](DeviceId device) { return platform.isLocal(device); });
  return description;
}

Expected<HostTensor> runtime::viewShard(const Array &array, DeviceId device) {
  if (!array.platform().backend().sharesHostMemory())
    return array.readShard(device);
  MF_ASSIGN(Array held, array.share());
  return HostTensor::view(held.layout().type, held.layout().boxOn(device)->shape(),
                          held.data(device), {}, std::make_shared<Array>(held));
}

namespace {

/// Memory without shards.
std::shared_ptr<runtime::ArrayMemory> createMemory(const TensorLayout &layout) {
  auto memory = std::make_shared<runtime::ArrayMemory>();
  memory->shards.resize(layout.sharding.mesh.size());
  return memory;
}

/// Which addend `device` holds.
int64_t addendOn(const Sharding &sharding, DeviceId device) {
  int64_t position = *sharding.mesh.positionOf(device);
  int64_t addend = 0;
  for (int axis : sharding.partialAxes)
    addend = addend * sharding.mesh.axes()[axis].size + sharding.mesh.coordinate(position, axis);
  return addend;
}

template <typename Shard>
Status checkOneShardEach(const std::vector<DeviceId> &devices,
                         const std::map<DeviceId, Shard> &shards) {
  for (DeviceId device : devices)
    if (!shards.contains(device))
      return Error("the shard of device ", device, " is missing");
  if (shards.size() > devices.size())
    for (const auto &[device, shard] : shards)
      if (std::ranges::count(devices, device) == 0)
        return Error("there is a shard for device ", device,
                     ", which is not a device of the mesh in this process");
  return {};
}

Status writeShard(const Array &array, DeviceId device, const HostTensor &shard) {
  const TensorLayout &layout = array.layout();
  Shape shape = layout.boxOn(device)->shape();
  if (shard.type() != layout.type || shard.shape() != shape)
    return Error("the shard of device ", device, " must be ", describeType(layout.type, shape),
                 ", but is ", describeType(shard.type(), shard.shape()));
  if (shard.size() == 0)
    return {};
  runtime::Backend &backend = array.platform().backend();
  if (backend.sharesHostMemory()) {
    HostTensor::view(layout.type, shape, array.data(device)).copyFrom(shard);
    return {};
  }
  MF_ASSIGN(HostTensor dense, shard.dense());
  return backend.upload(device, array.data(device), dense.data(), dense.bytes());
}

/// Fills `part` from the shards of `devices`, which hold its addends in order.
Status assemblePart(const Array &array, HostTensor part, const std::vector<DeviceId> &devices) {
  std::vector<HostTensor> shards;
  std::vector<const std::byte *> addends;
  for (DeviceId device : devices) {
    MF_ASSIGN(HostTensor shard, runtime::viewShard(array, device));
    addends.push_back(shard.data());
    shards.push_back(std::move(shard));
  }
  runtime::BlockLoop loop(part.type(), part.shape(), part.strides(), shards[0].strides());
  loop.reduce(array.layout().sharding.partialKind, part.mutableData(), addends, {0, loop.size()});
  return {};
}

} // namespace

Expected<Array> Array::allocate(const Platform &platform, const TensorLayout &layout) {
  MF_ASSIGN(auto description, runtime::ArrayDescription::create(platform, layout));
  if (platform.backend().sharesHostMemory()) {
    int64_t bytes = 0;
    for (DeviceId device : description->devices)
      bytes = addSizes(bytes, layout.bytesOn(device));
    if (Status fits = checkHostHasRoom("it", bytes); !fits.ok())
      return fits.error().at("cannot allocate an array");
  }
  auto memory = createMemory(layout);
  for (DeviceId device : description->devices) {
    MF_ASSIGN(memory->shards[*layout.sharding.mesh.positionOf(device)],
              runtime::allocateDeviceBuffer(platform, device, layout.bytesOn(device)));
  }
  return Array(std::make_shared<Storage>(description, memory));
}

Expected<Array> Array::zeros(const Platform &platform, const TensorLayout &layout) {
  MF_ASSIGN(Array array, allocate(platform, layout));
  MF_TRY(array.setToZero());
  return array;
}

Expected<Array> Array::distribute(const Platform &platform, const HostTensor &tensor,
                                  const Sharding &sharding) {
  return distribute(platform, {tensor.type(), tensor.shape(), sharding},
                    [&](const Box &box) { return tensor.slice(box); });
}

Expected<Array> Array::distribute(const Platform &platform, const TensorLayout &layout,
                                  const BoxReader &read) {
  MF_ASSIGN(Array array, allocate(platform, layout));
  MF_TRY(array.assign(read));
  return array;
}

Status Array::assign(const HostTensor &tensor) {
  if (tensor.type() != layout().type || tensor.shape() != layout().shape)
    return Error("the array is ", describeType(layout().type, layout().shape),
                 ", but the tensor is ", describeType(tensor.type(), tensor.shape()));
  return assign([&](const Box &box) { return tensor.slice(box); });
}

Status Array::setToZero() {
  constexpr int64_t kZero = 0;
  return assign(HostTensor::view(layout().type, layout().shape, &kZero,
                                 std::vector<int64_t>(layout().shape.size(), 0)));
}

Status Array::assign(const BoxReader &read) {
  MF_ASSIGN(Array array, share());
  const TensorLayout &layout = array.layout();
  std::map<Box, std::vector<DeviceId>> holders;
  auto identity = runtime::identityOf(layout.type, layout.sharding.partialKind);
  for (DeviceId device : array.devices()) {
    Box box = *layout.boxOn(device);
    if (box.empty())
      continue;
    if (addendOn(layout.sharding, device) == 0)
      holders[box].push_back(device);
    else
      MF_TRY(writeShard(array, device,
                        HostTensor::view(layout.type, box.shape(), identity.data(),
                                         std::vector<int64_t>(box.dims.size(), 0))));
  }
  for (const auto &[box, devices] : holders) {
    MF_ASSIGN(HostTensor shard, read(box));
    for (DeviceId device : devices)
      MF_TRY(writeShard(array, device, shard));
  }
  return {};
}

Expected<Array> Array::fromShards(const Platform &platform, const TensorLayout &layout,
                                  const std::map<DeviceId, HostTensor> &shards) {
  MF_ASSIGN(Array array, allocate(platform, layout));
  MF_TRY(checkOneShardEach(array.devices(), shards));
  for (const auto &[device, shard] : shards)
    MF_TRY(writeShard(array, device, shard));
  return array;
}

Expected<Array> Array::wrap(const Platform &platform, const TensorLayout &layout,
                            const std::map<DeviceId, void *> &shards,
                            const std::shared_ptr<const void> &owner) {
  MF_ASSIGN(auto description, runtime::ArrayDescription::create(platform, layout));
  MF_TRY(checkOneShardEach(description->devices, shards));
  auto wrapped = createMemory(layout);
  wrapped->isWrapped = true;
  int64_t alignment = platform.target() == Target::CPU ? byteWidth(layout.type) : 16;
  for (const auto &[device, memory] : shards) {
    if (layout.bytesOn(device) == 0)
      continue;
    if (!memory)
      return Error("the shard of device ", device, " is a null pointer");
    if (reinterpret_cast<uintptr_t>(memory) % alignment != 0)
      return Error("the shard of device ", device, " is not aligned to ", alignment, " bytes");
    wrapped->shards[*layout.sharding.mesh.positionOf(device)] = {owner, memory};
  }
  return Array(std::make_shared<Storage>(description, wrapped));
}

const Platform &Array::platform() const { return storage->description->platform; }

const TensorLayout &Array::layout() const { return storage->description->layout; }

const std::vector<DeviceId> &Array::devices() const { return storage->description->devices; }

void *Array::data(DeviceId device) const {
  std::optional<int64_t> position = layout().sharding.mesh.positionOf(device);
  std::scoped_lock lock(storage->mutex);
  return position && storage->memory ? storage->memory->shards[*position].get() : nullptr;
}

bool Array::isDonated() const { return !ArrayPool::memoryOf(*this); }

Expected<Array> Array::share() const {
  ArrayPool::Memory memory = ArrayPool::memoryOf(*this);
  if (!memory)
    return Error("the array was donated to a run, and holds nothing any more");
  return Array(std::make_shared<Storage>(storage->description, std::move(memory)));
}

Expected<HostTensor> Array::readShard(DeviceId device) const {
  MF_ASSIGN(Array array, share());
  std::optional<Box> box = layout().boxOn(device);
  if (!box)
    return Error("device ", device, " is not in the array's mesh");
  if (!platform().isLocal(device))
    return Error("device ", device, " belongs to another process");
  MF_ASSIGN(HostTensor shard, HostTensor::allocate(layout().type, box->shape()));
  if (shard.size() > 0)
    MF_TRY(platform().backend().download(device, shard.mutableData(), array.data(device),
                                         shard.bytes()));
  return shard;
}

Expected<HostTensor> Array::assemble() const {
  constexpr DeviceId kNone = -1;
  MF_ASSIGN(Array array, share());
  const Sharding &sharding = layout().sharding;
  // For each box, one device for each addend.
  std::map<Box, std::vector<DeviceId>> holders;
  for (DeviceId device : sharding.mesh.devices()) {
    Box box = *layout().boxOn(device);
    if (box.empty())
      continue;
    std::vector<DeviceId> &addends = holders[box];
    addends.resize(sharding.mesh.sizeOf(sharding.partialAxes), kNone);
    DeviceId &holder = addends[addendOn(sharding, device)];
    if (holder == kNone && platform().isLocal(device))
      holder = device;
  }
  MF_ASSIGN(HostTensor whole, HostTensor::allocate(layout().type, layout().shape));
  for (const auto &[box, addends] : holders) {
    if (std::ranges::count(addends, kNone) > 0)
      return Error("part of the array is held only by other processes");
    MF_TRY(assemblePart(array, whole.slice(box), addends));
  }
  return whole;
}

} // namespace meshfuse
