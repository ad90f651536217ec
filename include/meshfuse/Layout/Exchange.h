// Moving a tensor from one layout to another.
//
// Each device holds a box and needs a box. Intersecting them gives the exact transfers for any two
// shardings on any two meshes. The compiler keeps an exchange symbolic; a device works out its own
// transfers when it loads its program.

#ifndef MESHFUSE_LAYOUT_EXCHANGE_H
#define MESHFUSE_LAYOUT_EXCHANGE_H

#include "meshfuse/Layout/Sharding.h"

namespace meshfuse {

/// The pattern that an exchange's transfers form. Shards may be uneven or empty in all of them.
enum class ExchangeKind : uint8_t {
  /// Same mesh; every device already holds what it needs, since the target only adds minor axes.
  Local,
  /// Same mesh and splits; some or all of the partial axes become replica axes.
  AllReduce,
  /// Same mesh; the target drops minor axes of one or more dimensions.
  AllGather,
  /// Same mesh; some or all of the partial axes become minor axes of one or more dimensions.
  ReduceScatter,
  /// Same mesh; minor axes of one dimension become minor axes of another.
  AllToAll,
  /// From a mesh of one device to a replicated layout.
  Broadcast,
  /// From an unsplit partial layout without replicas to a mesh of one device.
  Reduce,
  /// From a split layout without replicas to a mesh of one device.
  Gather,
  /// From a mesh of one device to a split layout without replicas.
  Scatter,
  /// Anything else, as one group of sends and receives.
  SendRecv,
};

/// "all-reduce", "send-recv".
std::string_view nameOf(ExchangeKind kind);

/// One box that goes from the source shard of `from` to the target shard of `to`.
struct Transfer {
  DeviceId from = 0;
  DeviceId to = 0;
  /// Not empty, and in the target's global coordinates.
  Box box;
  /// Which of the addends being reduced this is. They are combined in this order everywhere, so
  /// replicas agree bit for bit.
  int64_t addend = 0;

  bool operator==(const Transfer &) const = default;
};

/// `target[i] = source[i + offset]`, for every `i` that is inside both. Other elements of the
/// target keep what they held.
///
/// Partial axes of the source that the target lacks are reduced. A partial target must be on the
/// source's mesh, with the source's kind and a subset of its partial axes; data then moves only
/// between devices that agree on those axes.
struct Exchange {
  TensorLayout source;
  TensorLayout target;
  /// Empty when the shapes are equal and nothing shifts.
  std::vector<int64_t> offset;

  Status verify() const;

  /// Takes no time per device.
  ExchangeKind kind() const;
  /// How many addends make each element of the target; 1 if nothing is reduced.
  int64_t addends() const;
  /// The devices of either mesh, ascending.
  std::vector<DeviceId> participants() const;
  /// The devices that `device` forms a named collective with, itself included, in the order of
  /// their shards or addends; a root that is not in the other mesh comes last. For SendRecv these
  /// are all the participants. Requires that `device` is a participant.
  std::vector<DeviceId> group(DeviceId device) const;
  /// For an AllReduce done as a reduce-scatter and an all-gather: the elements of the flattened
  /// shard that `device` combines. A group's ranges tile the shard, in the group's order.
  Interval reducedRange(DeviceId device) const;

  /// What `device` needs, copies from itself included, by ascending addend. No device is sent an
  /// element that it holds, and the replicas of a source shard share the sending evenly.
  std::vector<Transfer> incoming(DeviceId device) const;
  /// What `device` gives, copies to itself included. Transfers between two devices have the same
  /// order here and there. Any two boxes that go to other devices are equal or disjoint.
  std::vector<Transfer> outgoing(DeviceId device) const;

  /// The bytes that reach `device` from others, found without listing transfers. An all-reduce
  /// counts as a reduce-scatter and an all-gather of the flattened shard.
  int64_t receivedBytes(DeviceId device) const;
  /// An upper bound on the memory that a transport which sends dense messages needs on `device` to
  /// pack, receive and combine, if it packs equal boxes once and leaves to NCCL the reductions that
  /// NCCL gets right. Depends on the device's local shapes alone.
  int64_t stagingBytes(DeviceId device) const;

  bool operator==(const Exchange &) const = default;
};

} // namespace meshfuse

#endif // MESHFUSE_LAYOUT_EXCHANGE_H
