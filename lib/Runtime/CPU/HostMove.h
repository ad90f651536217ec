// A message plan's copy or reduction, done by a CPU device.

#ifndef MESHFUSE_LIB_RUNTIME_CPU_HOSTMOVE_H
#define MESHFUSE_LIB_RUNTIME_CPU_HOSTMOVE_H

#include "Blocks.h"
#include "CPU/Threads.h"
#include "Messages.h"

#include <array>

namespace meshfuse::runtime::cpu {

/// Where each Place::Space begins.
struct Spaces {
  std::array<std::byte *, 3> bases{};

  std::byte *operator[](const Place &place) const {
    return bases[static_cast<size_t>(place.space)] + place.offset;
  }
};

/// A device's own addend may have other strides than those that it received. So a move is a block
/// for each index of its outer dimensions, with as few of those as the addends' strides allow.
class HostMove {
public:
  HostMove(runtime::Move planned, ElementType type, Reduction reduction);

  void perform(const Spaces &spaces, const Crew &crew) const;

private:
  void performBlocks(const Spaces &spaces, Interval blocks, Interval part) const;

  runtime::Move move;
  int64_t width;
  Reduction reduction;
  size_t outerRank;
  BlockLoop loop;
};

} // namespace meshfuse::runtime::cpu

#endif // MESHFUSE_LIB_RUNTIME_CPU_HOSTMOVE_H
