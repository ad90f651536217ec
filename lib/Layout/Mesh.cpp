#include "meshfuse/Layout/Mesh.h"

#include <algorithm>
#include <numeric>

namespace meshfuse {

struct Mesh::Storage {
  std::vector<MeshAxis> axes;
  std::vector<DeviceId> devices;
  std::vector<int64_t> strides;
  /// (device, position), sorted.
  std::vector<std::pair<DeviceId, int32_t>> positions;
};

Mesh::Mesh() {
  static const auto single = std::make_shared<const Storage>(Storage{{}, {0}, {}, {{0, 0}}});
  storage = single;
}

Expected<Mesh> Mesh::create(std::vector<MeshAxis> axes, std::vector<DeviceId> devices) {
  Storage mesh;
  mesh.strides.resize(axes.size());
  int64_t count = 1;
  for (size_t index = axes.size(); index-- > 0;) {
    const MeshAxis &axis = axes[index];
    if (axis.size < 1)
      return Error("axis \"", axis.name, "\" has size ", axis.size, "; a size must be at least 1");
    if (axis.size > kMaxDevices / count)
      return Error("a mesh can hold at most ", kMaxDevices, " devices");
    if (std::ranges::count(axes, axis.name, &MeshAxis::name) > 1)
      return Error("axis \"", axis.name, "\" is declared twice");
    mesh.strides[index] = count;
    count *= axis.size;
  }
  if (devices.empty()) {
    devices.resize(count);
    std::iota(devices.begin(), devices.end(), 0);
  }
  if (std::ssize(devices) != count)
    return Error("the axes make ", count, " places, but ", devices.size(), " devices are listed");

  for (int32_t position = 0; position < count; ++position) {
    if (devices[position] < 0 || devices[position] >= kMaxDevices)
      return Error("device ", devices[position], " is outside 0 to ", kMaxDevices - 1);
    mesh.positions.emplace_back(devices[position], position);
  }
  std::ranges::sort(mesh.positions);
  auto twice = std::ranges::adjacent_find(mesh.positions, {}, [](auto &at) { return at.first; });
  if (twice != mesh.positions.end())
    return Error("device ", twice->first, " is listed twice");

  mesh.axes = std::move(axes);
  mesh.devices = std::move(devices);
  return Mesh(std::make_shared<const Storage>(std::move(mesh)));
}

const std::vector<MeshAxis> &Mesh::axes() const { return storage->axes; }

const std::vector<DeviceId> &Mesh::devices() const { return storage->devices; }

int64_t Mesh::sizeOf(std::span<const int> axes) const {
  int64_t count = 1;
  for (int axis : axes)
    count *= storage->axes[axis].size;
  return count;
}

std::optional<int> Mesh::findAxis(std::string_view name) const {
  auto found = std::ranges::find(storage->axes, name, &MeshAxis::name);
  if (found == storage->axes.end())
    return std::nullopt;
  return static_cast<int>(found - storage->axes.begin());
}

std::optional<int64_t> Mesh::positionOf(DeviceId device) const {
  if (device >= 0 && device < size() && storage->devices[device] == device)
    return device;
  auto found =
      std::ranges::lower_bound(storage->positions, std::pair<DeviceId, int32_t>(device, 0));
  if (found == storage->positions.end() || found->first != device)
    return std::nullopt;
  return found->second;
}

int64_t Mesh::stride(int axis) const { return storage->strides[axis]; }

int64_t Mesh::coordinate(int64_t position, int axis) const {
  return position / storage->strides[axis] % storage->axes[axis].size;
}

bool Mesh::operator==(const Mesh &other) const {
  return storage == other.storage || (axes() == other.axes() && devices() == other.devices());
}

} // namespace meshfuse
