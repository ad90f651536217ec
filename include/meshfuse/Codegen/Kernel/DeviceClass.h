// The tensors of a program as the devices of one class see them.

#ifndef MESHFUSE_CODEGEN_KERNEL_DEVICECLASS_H
#define MESHFUSE_CODEGEN_KERNEL_DEVICECLASS_H

#include "meshfuse/Dialect/Types.h"
#include "meshfuse/Executable/Executable.h"

#include <unordered_map>

namespace meshfuse::codegen {

/// Devices that are in the same meshes and have the same local shapes, so the first stands for all.
class DeviceClass {
public:
  /// `devices` is not empty, and `meshes` outlives the class.
  DeviceClass(MeshTable &meshes, std::vector<DeviceId> devices)
      : meshes(meshes), devices(std::move(devices)) {}

  const TensorLayout &layoutOf(mlir::Value value) { return meshes.getLayout(value); }
  /// Whether the class is in the mesh of `value`.
  bool holds(mlir::Value value) { return shardOf(value).has_value(); }
  /// Requires `holds(value)`.
  const Shape &localShape(mlir::Value value) { return *shardOf(value); }
  /// These are 0 outside the mesh.
  int64_t localElements(mlir::Value value);
  int64_t localBytes(mlir::Value value);

  /// Where a device's shard of dimension `dim` of `value` begins.
  Origin originOf(mlir::Value value, size_t dim);
  /// A power of two that divides `origin` on every device of the class. It says no more than
  /// alignment needs, so that it seldom makes two kernels differ.
  int64_t multipleOf(const Origin &origin);

private:
  const std::optional<Shape> &shardOf(mlir::Value value);

  MeshTable &meshes;
  std::vector<DeviceId> devices;
  std::unordered_map<const TensorLayout *, std::optional<Shape>> shards;
  std::vector<std::pair<Origin, int64_t>> multiples;
};

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_KERNEL_DEVICECLASS_H
