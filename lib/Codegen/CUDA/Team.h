// The threads of a block that share a row, and how they combine their values: by shuffles within a
// warp, and through shared memory between warps. The order is fixed, so results are repeatable.

#ifndef MESHFUSE_CODEGEN_CUDA_TEAM_H
#define MESHFUSE_CODEGEN_CUDA_TEAM_H

#include "Thread.h"

namespace meshfuse::codegen::cuda {

/// Every thread of the block must take part in each operation.
class Team {
public:
  /// Teams have `size` members, a power of two. They are neighbouring threads if `adjacent`;
  /// otherwise neighbouring threads belong to neighbouring teams.
  Team(Thread &thread, int64_t size, bool adjacent);

  /// The thread's place in its team, and the team's in the block.
  const Index &member() const { return memberIndex; }
  const Index &slot() const { return slotIndex; }

  /// The reduction of the members' packets, lane by lane. All get the same bits.
  mlir::Value reduce(Reduction reduction, ElementType type, mlir::Value packet);

  struct Prefix {
    /// The reduction over the members before this one, and over all of them.
    mlir::Value before;
    mlir::Value total;
  };
  /// One prefix for each of `packets`, which have the same width. It may be used in a loop: it
  /// leaves the shared memory that it took free for its next round.
  llvm::SmallVector<Prefix> scan(Reduction reduction, ElementType type, const Values &packets);

private:
  mlir::Value butterfly(Reduction reduction, ElementType type, mlir::Value packet, int64_t members);
  Prefix scanWarp(Reduction reduction, ElementType type, mlir::Value packet, int64_t members);
  mlir::Value packetOf(mlir::Value packet, const Index &member);
  /// Shared memory with the packet that one member of each warp holds.
  Pointer publish(ElementType type, mlir::Value packet);
  mlir::Value fetch(Pointer published, const Index &warp, int64_t lanes);

  Thread &t;
  int64_t teams;
  /// The distance between the lanes of neighbouring members.
  int64_t stride;
  /// A team has `inWarp` members in each of `warps` warps.
  int64_t inWarp;
  int64_t warps;
  Index memberIndex;
  Index slotIndex;
};

} // namespace meshfuse::codegen::cuda

#endif // MESHFUSE_CODEGEN_CUDA_TEAM_H
