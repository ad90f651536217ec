// What a kernel moves and computes for each point, and from that, how much a thread takes on.

#ifndef MESHFUSE_CODEGEN_CUDA_TRAFFIC_H
#define MESHFUSE_CODEGEN_CUDA_TRAFFIC_H

#include "Packets.h"

namespace meshfuse::codegen::cuda {

/// A load or a store.
struct Access {
  const Affine *address = nullptr;
  NodeId mask = kNoNode;
  ElementType type = ElementType::F32;
  /// kNoNode for a store.
  NodeId load = kNoNode;
  int64_t bytesReached = 0;
};

class Traffic {
public:
  /// `analysis` must outlive this.
  explicit Traffic(const KernelAnalysis &analysis);

  /// The accesses that make up the traffic to device memory, the largest first. Biases, indices
  /// and the like are left out: they come from the caches.
  const std::vector<Access> &streams() const { return large; }

  /// The lanes of a packet along `dim`, at most `limit`: enough for 16-byte accesses to the widest
  /// stream, and fewer where alignment cannot be proved.
  int64_t lanesAlong(int dim, int64_t limit) const;
  /// The same, and a divisor of the dimension's extent.
  int64_t lanesDividing(int dim, int64_t limit) const;

  /// How many points a thread takes at once so that its loads hide the latency of memory.
  int64_t pointsInFlight() const;
  /// How many it can take before it runs short of registers or its code grows too long.
  int64_t mostPoints() const { return most; }
  /// Whether that many points are sure to need no more than 64 registers.
  bool fitsInHalfTheRegisters(int64_t points) const;

private:
  int64_t wordsKeptBetweenPasses() const;

  const KernelAnalysis &analysis;
  std::vector<Access> large;
  int64_t loadedBytes = 0;
  int64_t keptWords = 0;
  int64_t instructions = 1;
  int64_t most = 1;
};

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_TRAFFIC_H
