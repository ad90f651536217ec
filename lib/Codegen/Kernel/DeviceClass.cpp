#include "meshfuse/Codegen/Kernel/DeviceClass.h"

#include <numeric>

namespace meshfuse::codegen {

const std::optional<Shape> &DeviceClass::shardOf(mlir::Value value) {
  const TensorLayout &layout = layoutOf(value);
  auto [entry, isNew] = shards.try_emplace(&layout);
  if (isNew)
    if (std::optional<Box> box = layout.boxOn(devices.front()))
      entry->second = box->shape();
  return entry->second;
}

int64_t DeviceClass::localElements(mlir::Value value) {
  return holds(value) ? elementCount(localShape(value)) : 0;
}

int64_t DeviceClass::localBytes(mlir::Value value) {
  return localElements(value) * byteWidth(layoutOf(value).type);
}

Origin DeviceClass::originOf(mlir::Value value, size_t dim) {
  const TensorLayout &layout = layoutOf(value);
  return {layout.sharding.mesh, layout.sharding.dims[dim], layout.shape[dim]};
}

int64_t DeviceClass::multipleOf(const Origin &origin) {
  for (const auto &[known, multiple] : multiples)
    if (known == origin)
      return multiple;
  constexpr int64_t kWidestVector = 64;
  int64_t multiple = kWidestVector;
  for (DeviceId device : devices) {
    int64_t position = origin.mesh.positionOf(device).value_or(0);
    multiple = std::gcd(multiple, origin.split.interval(origin.size, origin.mesh, position).begin);
  }
  multiples.emplace_back(origin, multiple);
  return multiple;
}

} // namespace meshfuse::codegen
