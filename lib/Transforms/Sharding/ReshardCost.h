// The price of a reshard, by which shardings are chosen.

#ifndef MESHFUSE_LIB_TRANSFORMS_SHARDING_RESHARDCOST_H
#define MESHFUSE_LIB_TRANSFORMS_SHARDING_RESHARDCOST_H

#include "meshfuse/Dialect/Types.h"

namespace meshfuse {

/// The bytes that all devices together receive when a tensor like `value` goes from one sharding to
/// the other, plus a few for communicating at all; zero if nothing moves. Splits count as even, so
/// that the time this takes does not grow with the mesh.
double estimateReshard(mlir::Value value, const Sharding &from, const Sharding &to);

/// The same estimate for a transfer in which about half of `value` changes devices.
double estimateShift(mlir::Value value, const Sharding &sharding);

/// The partial axes of `from` that stay partial in `to`.
std::vector<int> getKeptPartialAxes(const Sharding &from, const Sharding &to);

/// `sharding` with the partial axes `axes`, and so with its other partial axes as replica axes.
Sharding withPartialAxes(Sharding sharding, std::vector<int> axes);

} // namespace meshfuse

#endif // MESHFUSE_LIB_TRANSFORMS_SHARDING_RESHARDCOST_H
