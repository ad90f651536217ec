// Short ways to write meshes and layouts in tests.

#ifndef MESHFUSE_TEST_LAYOUT_LAYOUTS_H
#define MESHFUSE_TEST_LAYOUT_LAYOUTS_H

#include "meshfuse/Layout/Exchange.h"

namespace meshfuse::test {

/// A mesh whose axes are named "a", "b", "c"...
inline Mesh meshOf(const std::vector<int64_t> &sizes, std::vector<DeviceId> devices = {}) {
  std::vector<MeshAxis> axes;
  axes.reserve(sizes.size());
  for (int64_t size : sizes)
    axes.push_back({std::string(1, static_cast<char>('a' + axes.size())), size});
  return *Mesh::create(std::move(axes), std::move(devices));
}

/// An f32 tensor. `dims` lists the axes that split each dimension.
inline TensorLayout layoutOf(Shape shape, Mesh mesh, const std::vector<std::vector<int>> &dims,
                             std::vector<int> partialAxes = {}) {
  Sharding sharding = {std::move(mesh), {}, std::move(partialAxes)};
  for (const std::vector<int> &axes : dims)
    sharding.dims.push_back({axes});
  return {ElementType::F32, std::move(shape), std::move(sharding)};
}

/// The error's message, or "ok".
template <typename Outcome>
std::string messageOf(const Outcome &outcome) {
  return outcome.ok() ? "ok" : outcome.error().message();
}

} // namespace meshfuse::test

#endif // MESHFUSE_TEST_LAYOUT_LAYOUTS_H
