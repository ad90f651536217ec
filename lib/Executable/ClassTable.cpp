#include "ClassTable.h"

#include "Checks.h"

#include <algorithm>

namespace meshfuse {

Expected<ClassTable> ClassTable::create(std::span<const std::vector<DeviceId>> classes) {
  if (classes.empty())
    return Error("there are no device classes");
  ClassTable table;
  table.classes = classes;
  for (size_t index = 0; index < classes.size(); ++index) {
    if (classes[index].empty())
      return Error("class ", index, " has no devices");
    if (!std::ranges::is_sorted(classes[index]))
      return Error("the devices of class ", index, " are not ascending");
    for (DeviceId device : classes[index]) {
      if (device < 0 || device >= kMaxDevices)
        return Error("device ", device, " is outside 0 to ", kMaxDevices - 1);
      if (!table.classOfDevice.emplace(device, index).second)
        return Error("device ", device, " is listed twice among the classes");
    }
  }
  return table;
}

Expected<ByClass> ClassTable::shardBytes(const TensorLayout &layout) {
  const Sharding &sharding = layout.sharding;
  MF_TRY(verifyEnum("element type", layout.type, ElementType::I1));
  MF_TRY(verifyEnum("reduction", sharding.partialKind, Reduction::Min));
  MF_TRY(sharding.verify(layout.shape));

  int64_t evenBytes = byteWidth(layout.type);
  UnevenDims uneven;
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    const Split &split = sharding.dims[dim];
    if (split.isEven(layout.shape[dim], sharding.mesh))
      evenBytes *= layout.shape[dim] / sharding.mesh.sizeOf(split.axes);
    else
      uneven.emplace_back(layout.shape[dim], split);
  }
  // An empty tensor is 0 bytes everywhere, however its other dimensions are cut.
  if (evenBytes == 0)
    uneven = {{0, Split()}};

  ByClass &known = elements[&sharding.mesh.devices()][uneven];
  if (known.empty()) {
    MF_ASSIGN(known, countElements(sharding.mesh, uneven));
  }
  ByClass bytes = known;
  for (int64_t &count : bytes)
    count *= evenBytes;
  return bytes;
}

Expected<ByClass> ClassTable::countElements(const Mesh &mesh, const UnevenDims &dims) const {
  for (DeviceId device : mesh.devices())
    if (!classOfDevice.contains(device))
      return Error("device ", device, " is in no class");

  auto countOn = [&](DeviceId device) {
    std::optional<int64_t> position = mesh.positionOf(device);
    if (!position)
      return int64_t{0};
    int64_t count = 1;
    for (const auto &[size, split] : dims)
      count *= split.interval(size, mesh, *position).size();
    return count;
  };
  ByClass counts;
  for (const std::vector<DeviceId> &members : classes) {
    counts.push_back(countOn(members.front()));
    for (DeviceId device : members)
      if (countOn(device) != counts.back())
        return Error("devices ", members.front(), " and ", device,
                     " are of one class, but their shards differ in size");
  }
  return counts;
}

} // namespace meshfuse
