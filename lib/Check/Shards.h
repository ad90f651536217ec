// How the positions of a mesh relate under a sharding.

#ifndef MESHFUSE_LIB_CHECK_SHARDS_H
#define MESHFUSE_LIB_CHECK_SHARDS_H

#include "meshfuse/Layout/Mesh.h"

namespace meshfuse::check {

/// `position`, moved to coordinate 0 of each of `axes`.
inline int64_t firstAlong(const Mesh &mesh, std::span<const int> axes, int64_t position) {
  for (int axis : axes)
    position -= mesh.coordinate(position, axis) * mesh.stride(axis);
  return position;
}

/// Which of the positions that differ only along `axes` this is, in row-major order.
inline int64_t rankAlong(const Mesh &mesh, std::span<const int> axes, int64_t position) {
  int64_t rank = 0;
  for (int axis : axes)
    rank = rank * mesh.axes()[axis].size + mesh.coordinate(position, axis);
  return rank;
}

} // namespace meshfuse::check

#endif // MESHFUSE_LIB_CHECK_SHARDS_H
