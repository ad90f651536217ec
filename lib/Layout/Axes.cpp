#include "Axes.h"

namespace meshfuse {

Axes effectiveAxes(Axes axes, const Mesh &mesh) {
  std::erase_if(axes, [&](int axis) { return mesh.axes()[axis].size == 1; });
  return axes;
}

Axes without(Axes axes, const Axes &removed) {
  std::erase_if(axes, [&](int axis) { return std::ranges::count(removed, axis) > 0; });
  return axes;
}

Axes splitAxes(const Sharding &sharding) {
  Axes axes;
  for (const Split &split : sharding.dims)
    axes.insert(axes.end(), split.axes.begin(), split.axes.end());
  return effectiveAxes(std::move(axes), sharding.mesh);
}

Axes reducedAxes(const Exchange &exchange) {
  const Sharding &source = exchange.source.sharding;
  const Sharding &target = exchange.target.sharding;
  Axes axes = without(effectiveAxes(source.partialAxes, source.mesh),
                      effectiveAxes(target.partialAxes, target.mesh));
  std::ranges::sort(axes);
  return axes;
}

int64_t projection(const Mesh &mesh, const Axes &axes, int64_t position) {
  int64_t projected = 0;
  for (int axis : axes)
    projected += mesh.coordinate(position, axis) * mesh.stride(axis);
  return projected;
}

std::vector<int64_t> projections(const Mesh &mesh, const Axes &axes) {
  std::vector<int64_t> all = {0};
  for (int axis : axes) {
    std::vector<int64_t> finer;
    finer.reserve(all.size() * mesh.axes()[axis].size);
    for (int64_t major : all)
      for (int64_t coordinate = 0; coordinate < mesh.axes()[axis].size; ++coordinate)
        finer.push_back(major + coordinate * mesh.stride(axis));
    all = std::move(finer);
  }
  return all;
}

int64_t projectionIndex(const Mesh &mesh, const Axes &axes, int64_t position) {
  int64_t index = 0;
  for (int axis : axes)
    index = index * mesh.axes()[axis].size + mesh.coordinate(position, axis);
  return index;
}

} // namespace meshfuse
