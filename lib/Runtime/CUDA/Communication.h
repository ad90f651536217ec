// One start step on one lane: the moves and NCCL calls of all of its items and devices.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATION_H
#define MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATION_H

#include "CUDA/Mover.h"
#include "CUDA/Routes.h"

namespace meshfuse::runtime::cuda {

class Communicators;

class Communication {
public:
  /// One device's part in one item of the step.
  struct Part {
    DeviceId device = 0;
    /// Which of the run's DeviceMemories is the device's.
    size_t slot = 0;
    FlatStart::Item item;
  };

  /// What the communications of a lane are planned from.
  struct Context {
    const Executable &executable;
    const Placement &placement;
    const Routes &routes;
    Mover &mover;
    /// By exchange and device. Repeated calls of a program share them.
    std::map<std::pair<uint32_t, DeviceId>, MessagePlan> plans;
  };

  static Expected<Communication> plan(std::span<const Part> parts, Context &context);

  /// Enqueues all of it on the communication stream. `communicators` may be null if nothing leaves
  /// the lane.
  Status issue(const Gpu &gpu, const Communicators *communicators, const RunMemory &memory) const;

  int64_t stagingBytes() const { return staging; }
  /// The bytes that it brings to each device from other devices, by slot.
  const std::map<size_t, int64_t> &receivedBytes() const { return received; }

private:
  struct Collective {
    ExchangeKind kind = ExchangeKind::AllReduce;
    size_t communicator = 0;
    uint32_t item = 0;
    Address send;
    Address receive;
    /// NCCL's count, in elements.
    int64_t count = 0;
    ElementType type = ElementType::F32;
    Reduction reduction = Reduction::Sum;
    int root = 0;
  };

  /// One end of a message.
  struct Post {
    /// Both ends sort their messages by this: the item, the sender, the receiver, and a number
    /// that grows from one message to the next.
    std::tuple<uint32_t, DeviceId, DeviceId, size_t> order;
    int peerLane = 0;
    Address address;
    int64_t bytes = 0;
  };

  /// The same round of every part. Its NCCL calls are one group.
  struct Phase {
    MoveLaunches before;
    std::vector<Collective> collectives;
    std::vector<Post> sends;
    std::vector<Post> receives;
    MoveLaunches after;
  };

  void addCollective(const Part &part, const Spaces &spaces, const Context &context);
  Status addMessages(const Part &part, const Spaces &spaces, Context &context);
  static Status finish(Phase &phase, int lane, Mover &mover);
  static Status post(const Phase &phase, const Communicators &communicators, CUstream stream,
                     const RunMemory &memory);

  std::vector<Phase> phases{1};
  int64_t staging = 0;
  std::map<size_t, int64_t> received;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_COMMUNICATION_H
