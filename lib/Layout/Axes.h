// Arithmetic on lists of mesh axes, for this layer's own use.

#ifndef MESHFUSE_LIB_LAYOUT_AXES_H
#define MESHFUSE_LIB_LAYOUT_AXES_H

#include "meshfuse/Layout/Exchange.h"

#include <algorithm>

namespace meshfuse {

using Axes = std::vector<int>;

/// Part `index` of `whole` cut in `parts`. The first `size mod parts` parts are one longer.
inline Interval partOf(Interval whole, int64_t parts, int64_t index) {
  int64_t length = whole.size() / parts;
  int64_t longer = whole.size() % parts;
  int64_t begin = whole.begin + index * length + std::min(index, longer);
  return {begin, begin + length + (index < longer ? 1 : 0)};
}

/// `axes` without those of size 1, which neither split nor reduce anything.
Axes effectiveAxes(Axes axes, const Mesh &mesh);
/// `axes` without those in `removed`.
Axes without(Axes axes, const Axes &removed);
/// The effective axes that split any dimension, in the order that numbers the shards.
Axes splitAxes(const Sharding &sharding);
/// The effective partial axes that `exchange` reduces, in mesh order, which numbers the addends.
Axes reducedAxes(const Exchange &exchange);

/// What the coordinates along `axes` contribute to `position`.
int64_t projection(const Mesh &mesh, const Axes &axes, int64_t position);
/// Every such contribution, with the first axis major.
std::vector<int64_t> projections(const Mesh &mesh, const Axes &axes);
/// The index of `position`'s projection in that list.
int64_t projectionIndex(const Mesh &mesh, const Axes &axes, int64_t position);

} // namespace meshfuse

#endif // MESHFUSE_LIB_LAYOUT_AXES_H
