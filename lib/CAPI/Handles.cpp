#include "Handles.h"

#include <algorithm>
#include <cstring>

namespace meshfuse::capi {

static_assert(MfMaxRank == kMaxRank && MfI1 == static_cast<int>(ElementType::I1) &&
              MfRoleOutput == static_cast<int>(Role::Output) &&
              MfTargetCuda == static_cast<int>(Target::CUDA));

MfError *guard(const char *function, std::initializer_list<Requirement> required,
               const std::function<Status()> &body) {
  for (auto [name, isThere] : required)
    if (!isThere)
      return new MfError{{Error(function, ": ", name, " is null")}};
  Status status = body();
  return status.ok() ? nullptr : new MfError{{status.error()}};
}

Expected<Target> convert(const MfTarget &target) {
  // C lets an enumeration hold any number, which C++ may not read as that enumeration.
  std::underlying_type_t<MfTarget> number = 0;
  std::memcpy(&number, &target, sizeof number);
  if (number > MfTargetCuda)
    return Error("there is no target ", number, "; the targets are MfTargetCpu and MfTargetCuda");
  return static_cast<Target>(number);
}

MfTensorType describe(const TensorLayout &layout) {
  MfTensorType type{.element = static_cast<MfElementType>(layout.type),
                    .rank = layout.shape.size(),
                    .bytes = static_cast<size_t>(layout.globalBytes()),
                    .deviceCount = layout.sharding.mesh.devices().size()};
  std::ranges::copy(layout.shape, type.shape);
  return type;
}

MfShard describe(DeviceId device, ElementType type, const Box &box, void *data) {
  MfShard shard{.device = device,
                .element = static_cast<MfElementType>(type),
                .rank = box.dims.size(),
                .bytes = static_cast<size_t>(box.volume() * byteWidth(type)),
                .data = data};
  std::ranges::transform(box.dims, shard.starts, &Interval::begin);
  std::ranges::transform(box.dims, shard.shape, &Interval::size);
  return shard;
}

Expected<MfShard> describeShard(const TensorLayout &layout, size_t position) {
  const std::vector<DeviceId> &devices = layout.sharding.mesh.devices();
  if (position >= devices.size())
    return Error("there is no position ", position, " in a mesh of ", devices.size(), " devices");
  return describe(devices[position], layout.type, *layout.boxOn(devices[position]), nullptr);
}

} // namespace meshfuse::capi

const char *mfErrorMessage(const MfError *error) {
  return error ? error->value.message().c_str() : "no error";
}

MfError *mfErrorCreate(const char *message) {
  return new MfError{{meshfuse::Error(message ? message : "an error without a message")}};
}

void mfErrorDestroy(MfError *error) { delete error; }
