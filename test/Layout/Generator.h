// Random meshes, layouts and exchanges, the same on every run.

#ifndef MESHFUSE_TEST_LAYOUT_GENERATOR_H
#define MESHFUSE_TEST_LAYOUT_GENERATOR_H

#include "Layouts.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace meshfuse::test {

class Generator {
public:
  /// The engine's sequence is fixed by the standard; those of the distributions are not.
  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  }

  Shape shape(int64_t rank, int64_t low, int64_t high) {
    Shape sizes(rank);
    std::ranges::generate(sizes, [&] { return pick(low, high); });
    return sizes;
  }

  /// Some of 18 devices, in any order.
  Mesh mesh() {
    Shape sizes = shape(pick(0, 2), 1, 3);
    if (pick(0, 1) == 1)
      sizes.push_back(2);
    std::vector<DeviceId> devices = permutation(18);
    devices.resize(elementCount(sizes));
    return meshOf(sizes, devices);
  }

  /// The axes in `partial` hold addends. Any other may as well, if `addPartial`.
  TensorLayout layout(const Shape &shape, const Mesh &mesh, const std::vector<int> &partial,
                      bool addPartial) {
    TensorLayout layout =
        layoutOf(shape, mesh, std::vector<std::vector<int>>(shape.size()), partial);
    for (int axis : permutation(mesh.axes().size())) {
      int64_t use = pick(addPartial ? -2 : -1, std::ssize(shape) - 1);
      if (use == -1 || std::ranges::count(partial, axis) > 0)
        continue;
      (use < 0 ? layout.sharding.partialAxes : layout.sharding.dims[use].axes).push_back(axis);
    }
    for (size_t dim = 0; dim < shape.size(); ++dim)
      if (int64_t unit = pick(1, 4); shape[dim] % unit == 0)
        layout.sharding.dims[dim].unit = unit;
    return layout;
  }

  Exchange exchange(bool shifts) {
    Shape sizes = shape(pick(0, 3), 0, 8);
    Exchange made = {layout(sizes, mesh(), {}, pick(0, 1) == 1)};
    if (shifts) {
      made.offset.resize(sizes.size());
      for (size_t dim = 0; dim < sizes.size(); ++dim)
        if (pick(0, 1) == 1)
          std::tie(made.offset[dim], sizes[dim]) = std::pair{pick(-4, 4), pick(0, 8)};
    }
    const Sharding &source = made.source.sharding;
    std::vector<int> kept = source.partialAxes;
    kept.resize(pick(0, std::ssize(kept)));
    made.target = pick(0, 1) == 1 ? layout(sizes, source.mesh, kept, false)
                                  : layout(sizes, mesh(), {}, false);
    return made;
  }

private:
  std::vector<int> permutation(size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    for (int64_t index = 1; index < std::ssize(values); ++index)
      std::swap(values[index], values[pick(0, index)]);
    return values;
  }

  std::mt19937_64 engine;
};

} // namespace meshfuse::test

#endif // MESHFUSE_TEST_LAYOUT_GENERATOR_H
