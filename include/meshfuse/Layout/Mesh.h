// Devices arranged in a grid with named axes.

#ifndef MESHFUSE_LAYOUT_MESH_H
#define MESHFUSE_LAYOUT_MESH_H

#include "meshfuse/Support/Error.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace meshfuse {

using DeviceId = int32_t;

/// Device ids are below this.
constexpr DeviceId kMaxDevices = 1 << 20;

struct MeshAxis {
  std::string name;
  int64_t size = 1;

  bool operator==(const MeshAxis &) const = default;
};

/// An immutable grid of distinct devices, cheap to copy. A device's *position* is its index in
/// row-major order: in `["dp"=2, "tp"=3]`, position 4 has the coordinates (1, 1).
class Mesh {
public:
  /// The mesh without axes that holds device 0.
  Mesh();

  /// With no `devices`, the mesh holds devices 0, 1, 2...
  static Expected<Mesh> create(std::vector<MeshAxis> axes, std::vector<DeviceId> devices = {});

  const std::vector<MeshAxis> &axes() const;
  /// The devices by position.
  const std::vector<DeviceId> &devices() const;
  int64_t size() const { return static_cast<int64_t>(devices().size()); }
  /// The product of the sizes of `axes`.
  int64_t sizeOf(std::span<const int> axes) const;

  std::optional<int> findAxis(std::string_view name) const;
  std::optional<int64_t> positionOf(DeviceId device) const;
  /// The distance between the positions of neighbours along `axis`.
  int64_t stride(int axis) const;
  int64_t coordinate(int64_t position, int axis) const;

  bool operator==(const Mesh &other) const;

private:
  struct Storage;
  explicit Mesh(std::shared_ptr<const Storage> storage) : storage(std::move(storage)) {}

  std::shared_ptr<const Storage> storage;
};

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_MESH_H
