// How the replicas of a shard share the work of sending it.

#ifndef MESHFUSE_LIB_LAYOUT_SHARING_H
#define MESHFUSE_LIB_LAYOUT_SHARING_H

#include "meshfuse/Layout/Exchange.h"

namespace meshfuse {

/// A box that is not empty, and the devices that need it: at least one.
struct Demand {
  Box box;
  std::vector<DeviceId> receivers;
};

/// Transfers that meet `demands`, whose boxes are disjoint. No sender gets more than 9/8 of an even
/// share, unless that would take messages of under a few KiB. Any two boxes of the result are equal
/// or disjoint, and a box that is contiguous in some shard is cut only into contiguous ones.
std::vector<Transfer> shareSending(std::span<const Demand> demands,
                                   std::span<const DeviceId> senders, int64_t elementBytes);

} // namespace meshfuse

#endif // MESHFUSE_LIB_LAYOUT_SHARING_H
