// One start step on one lane: the moves and NCCL calls of all of its items and devices.

#include "CUDA/Communication.h"

#include "CUDA/Communicators.h"

#include <algorithm>

namespace meshfuse::runtime::cuda {
namespace {

ncclDataType_t ncclTypeOf(ElementType type) {
  constexpr std::array kTypes = {ncclFloat64, ncclFloat32, ncclFloat16, ncclBfloat16,
                                 ncclInt64,   ncclInt32,   ncclInt8,    ncclUint8};
  return kTypes[static_cast<size_t>(type)];
}

ncclRedOp_t ncclOpOf(ElementType type, Reduction reduction) {
  constexpr std::array kOps = {ncclSum, ncclProd, ncclMax, ncclMin};
  constexpr std::array kBoolOps = {ncclMax, ncclMin, ncclMax, ncclMin};
  return (type == ElementType::I1 ? kBoolOps : kOps)[static_cast<size_t>(reduction)];
}

} // namespace

Expected<Communication> Communication::plan(std::span<const Part> parts, Context &context) {
  Communication result;
  for (const Part &part : parts) {
    Spaces spaces = {{part.slot, part.item.source.tensor, part.item.source.offset},
                     {part.slot, part.item.target.tensor, part.item.target.offset},
                     {.offset = result.staging}};
    if (context.routes.communicatorOf(part.item.exchange, part.device))
      result.addCollective(part, spaces, context);
    else
      MF_TRY(result.addMessages(part, spaces, context));
  }
  for (Phase &phase : result.phases)
    MF_TRY(finish(phase, context.placement.laneOf(parts.front().device), context.mover));
  return result;
}

void Communication::addCollective(const Part &part, const Spaces &spaces, const Context &context) {
  const Exchange &exchange = context.executable.exchanges[part.item.exchange];
  Collective call = {.kind = exchange.kind(),
                     .communicator =
                         *context.routes.communicatorOf(part.item.exchange, part.device),
                     .item = part.item.index,
                     .send = spaces.source,
                     .receive = spaces.target,
                     .type = exchange.source.type,
                     .reduction = exchange.source.sharding.partialKind};
  int64_t sent = exchange.source.bytesOn(part.device);
  int64_t kept = exchange.target.bytesOn(part.device);
  int64_t bytes = call.kind == ExchangeKind::ReduceScatter ? kept : sent;
  if (call.kind == ExchangeKind::Broadcast || call.kind == ExchangeKind::Reduce) {
    const TensorLayout &lone =
        call.kind == ExchangeKind::Reduce ? exchange.target : exchange.source;
    call.root = context.routes.membership(call.communicator, lone.sharding.mesh.devices()[0])->rank;
    bytes = lone.globalBytes();
    // A device may have only one of the two buffers. It makes the call in place, which touches
    // nothing that it should not.
    call.send = sent > 0 ? spaces.source : spaces.target;
    call.receive = kept > 0 ? spaces.target : spaces.source;
  }
  // The whole group has this count, so all of its members skip the call, or none.
  call.count = bytes / byteWidth(call.type);
  if (call.count > 0)
    phases.front().collectives.push_back(call);
  received[part.slot] += exchange.receivedBytes(part.device);
}

Status Communication::addMessages(const Part &part, const Spaces &spaces, Context &context) {
  const Exchange &exchange = context.executable.exchanges[part.item.exchange];
  auto [entry, isNew] = context.plans.try_emplace({part.item.exchange, part.device});
  if (isNew)
    entry->second = planMessages(exchange, part.device);
  const MessagePlan &plan = entry->second;
  staging += (plan.stagingBytes + kScratchAlignment - 1) & -kScratchAlignment;
  phases.resize(std::max(phases.size(), plan.rounds.size()));

  auto addMoves = [&](std::span<const Move> moves, MoveLaunches &launches) -> Status {
    for (const Move &move : moves)
      MF_TRY(context.mover.plan(move, exchange.source.type, exchange.source.sharding.partialKind,
                                spaces, launches));
    return {};
  };
  size_t posted = 0;
  auto postOf = [&](const Message &message, DeviceId from, DeviceId to) {
    return Post{{part.item.index, from, to, posted++},
                context.placement.laneOf(message.peer),
                spaces[message.place],
                message.bytes};
  };
  for (size_t index = 0; index < plan.rounds.size(); ++index) {
    const Round &round = plan.rounds[index];
    Phase &phase = phases[index];
    MF_TRY(addMoves(round.before, phase.before));
    MF_TRY(addMoves(round.after, phase.after));
    for (const Message &message : round.sends)
      phase.sends.push_back(postOf(message, part.device, message.peer));
    for (const Message &message : round.receives) {
      phase.receives.push_back(postOf(message, message.peer, part.device));
      received[part.slot] += message.bytes;
    }
  }
  return {};
}

/// Puts the calls in an order that all lanes share, and turns messages within `lane` into copies.
Status Communication::finish(Phase &phase, int lane, Mover &mover) {
  // NCCL launches a group's communicators in the order in which it meets them. Messages come last
  // and use the world, whose index is the lowest.
  std::ranges::sort(phase.collectives, std::greater(),
                    [](const Collective &call) { return std::pair(call.communicator, call.item); });
  auto takeInternal = [&](std::vector<Post> &posts) {
    auto isInternal = [&](const Post &post) { return post.peerLane == lane; };
    std::ranges::sort(posts, {}, &Post::order);
    std::vector<Post> internal;
    std::ranges::copy_if(posts, std::back_inserter(internal), isInternal);
    std::erase_if(posts, isInternal);
    return internal;
  };
  std::vector<Post> sends = takeInternal(phase.sends);
  std::vector<Post> receives = takeInternal(phase.receives);
  for (size_t index = 0; index < sends.size(); ++index)
    MF_TRY(mover.planCopy(sends[index].address, receives[index].address, sends[index].bytes,
                          phase.before));
  return {};
}

Status Communication::issue(const Gpu &gpu, const Communicators *communicators,
                            const RunMemory &memory) const {
  for (const Phase &phase : phases) {
    for (const MoveLaunch &launch : phase.before)
      MF_TRY(launch.issue(gpu, memory));
    if (!phase.collectives.empty() || !phase.sends.empty() || !phase.receives.empty())
      MF_TRY(post(phase, *communicators, gpu.communicationStream(), memory));
    for (const MoveLaunch &launch : phase.after)
      MF_TRY(launch.issue(gpu, memory));
  }
  return {};
}

Status Communication::post(const Phase &phase, const Communicators &communicators, CUstream stream,
                           const RunMemory &memory) {
  const Nccl &nccl = communicators.nccl;
  auto collect = [&](const Collective &call) {
    const void *send = memory[call.send];
    void *receive = memory[call.receive];
    ncclDataType_t type = ncclTypeOf(call.type);
    ncclRedOp_t op = ncclOpOf(call.type, call.reduction);
    ncclComm_t group = communicators[call.communicator];
    switch (call.kind) {
    case ExchangeKind::AllReduce:
      return nccl.allReduce(send, receive, call.count, type, op, group, stream);
    case ExchangeKind::AllGather:
      return nccl.allGather(send, receive, call.count, type, group, stream);
    case ExchangeKind::ReduceScatter:
      return nccl.reduceScatter(send, receive, call.count, type, op, group, stream);
    case ExchangeKind::Broadcast:
      return nccl.broadcast(send, receive, call.count, type, call.root, group, stream);
    default:
      return nccl.reduce(send, receive, call.count, type, op, call.root, group, stream);
    }
  };

  constexpr std::string_view kAction = "communicating";
  ncclComm_t world = communicators[Routes::kWorld];
  return communicators.group([&]() -> Status {
    for (const Collective &call : phase.collectives)
      MF_TRY(nccl.check(collect(call), kAction));
    for (const Post &p : phase.sends)
      MF_TRY(nccl.check(nccl.send(memory[p.address], p.bytes, ncclUint8, p.peerLane, world, stream),
                        kAction));
    for (const Post &p : phase.receives)
      MF_TRY(nccl.check(nccl.recv(memory[p.address], p.bytes, ncclUint8, p.peerLane, world, stream),
                        kAction));
    return {};
  });
}

} // namespace meshfuse::runtime::cuda
