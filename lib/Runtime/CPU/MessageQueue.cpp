#include "CPU/MessageQueue.h"

#include "Host.h"
#include "meshfuse/Runtime/ProcessGroup.h"
#include "meshfuse/Support/Text.h"

#include <algorithm>
#include <cstring>

namespace meshfuse::runtime::cpu {

Network::Network(const Executable &executable, const ProcessGroup &group,
                 std::unique_ptr<Channel> opened)
    : group(group), channel(std::move(opened)) {
  std::vector<int> taken(group.size());
  for (const std::vector<DeviceId> &members : executable.classes)
    for (DeviceId device : members)
      seats[device] = taken[group.processOf(device)]++;
  mostSeats = std::ranges::max(taken);
}

Link *Network::linkBetween(DeviceId from, DeviceId to) {
  return group.processOf(from) == group.processOf(to) ? &links[{from, to}] : nullptr;
}

void Network::beginRun() {
  for (auto &[ends, link] : links)
    link.posted = link.taken = 0;
}

MessageQueue::MessageQueue(const Executable &executable, const DeviceProgram &program,
                           Network &network)
    : program(program), network(network) {
  std::map<uint32_t, MessagePlan> plans;
  for (size_t step = 0; step < program.program.steps.size(); ++step) {
    const auto *start = std::get_if<FlatStart>(&program.program.steps[step].action);
    if (!start)
      continue;
    std::vector<Stage> &stages = flights.emplace_back(step).stages;
    int64_t used = 0;
    for (const FlatStart::Item &item : start->items) {
      const Exchange &exchange = executable.exchanges[item.exchange];
      auto [entry, isNew] = plans.try_emplace(item.exchange);
      if (isNew)
        entry->second = planHostMessages(exchange, program.device);
      const MessagePlan &plan = entry->second;
      int64_t width = byteWidth(exchange.source.type);
      Part part = {item.source, item.target, (used + width - 1) / width * width};
      used = part.stagingOffset + plan.stagingBytes;
      stages.resize(std::max(stages.size(), plan.rounds.size()));
      for (size_t round = 0; round < plan.rounds.size(); ++round)
        addRound(stages[round], plan.rounds[round], exchange, part);
    }
    stagingBytes = std::max(stagingBytes, used);
  }
  numberLocalPosts();
}

void MessageQueue::addRound(Stage &stage, const Round &round, const Exchange &exchange,
                            const Part &part) {
  auto addWork = [&](std::span<const runtime::Move> moves, std::vector<Work> &work) {
    for (const runtime::Move &move : moves)
      work.push_back({part, {move, exchange.source.type, exchange.source.sharding.partialKind}});
  };
  auto addPost = [&](const Message &message, DeviceId from, DeviceId to) {
    stage.posts.push_back({.part = part,
                           .message = message,
                           .isSend = from == program.device,
                           .link = network.linkBetween(from, to),
                           .tag = network.tagOf(from, to)});
  };
  addWork(round.before, stage.before);
  addWork(round.after, stage.after);
  for (const Message &message : round.receives)
    addPost(message, message.peer, program.device);
  for (const Message &message : round.sends)
    addPost(message, program.device, message.peer);
}

void MessageQueue::numberLocalPosts() {
  std::map<Link *, size_t> counts;
  for (Flight &flight : flights)
    for (Stage &stage : flight.stages)
      for (Post &entry : stage.posts)
        if (entry.link)
          entry.index = counts[entry.link]++;
  for (auto [link, count] : counts)
    link->addresses.resize(count);
}

Status MessageQueue::allocateStaging() {
  MF_ASSIGN(staging, allocateSharedHostMemory(stagingBytes));
  return {};
}

void MessageQueue::beginRun(const DeviceMemory &runMemory) {
  memory = &runMemory;
  started = next = nextStage = 0;
  isPosted = false;
  received = 0;
}

Spaces MessageQueue::spacesOf(const Part &part) const {
  return {{static_cast<std::byte *>(memory->address(part.source)),
           static_cast<std::byte *>(memory->address(part.target)),
           static_cast<std::byte *>(staging.get()) + part.stagingOffset}};
}

Status MessageQueue::advance(const Crew &crew) {
  for (; next < started; ++next, nextStage = 0)
    for (std::vector<Stage> &stages = flights[next].stages; nextStage < stages.size();
         ++nextStage) {
      MF_ASSIGN(bool done, advanceStage(stages[nextStage], crew));
      if (!done)
        return {};
    }
  return {};
}

Expected<bool> MessageQueue::advanceStage(Stage &stage, const Crew &crew) {
  if (!std::exchange(isPosted, true)) {
    for (const Work &work : stage.before)
      work.move.perform(spacesOf(work.part), crew);
    for (Post &entry : stage.posts)
      MF_TRY(post(entry));
  }
  for (Post &entry : stage.posts) {
    if (entry.isDone)
      continue;
    MF_ASSIGN(entry.isDone, test(entry, crew));
    received += entry.isDone && !entry.isSend ? entry.message.bytes : 0;
  }
  if (!std::ranges::all_of(stage.posts, &Post::isDone))
    return false;
  for (const Work &work : stage.after)
    work.move.perform(spacesOf(work.part), crew);
  isPosted = false;
  return true;
}

Status MessageQueue::post(Post &entry) {
  entry.isDone = false;
  std::span bytes(spacesOf(entry.part)[entry.message.place], entry.message.bytes);
  if (!entry.link) {
    int process = network.group.processOf(entry.message.peer);
    return entry.isSend ? network.channel->send(process, entry.tag, bytes, entry.ticket)
                        : network.channel->receive(process, entry.tag, bytes, entry.ticket);
  }
  if (entry.isSend) {
    entry.link->addresses[entry.index] = bytes.data();
    entry.link->posted = entry.index + 1;
  }
  return {};
}

Expected<bool> MessageQueue::test(Post &entry, const Crew &crew) {
  Link *link = entry.link;
  if (!link)
    return network.channel->test(entry.ticket);
  if (entry.isSend)
    return link->taken > entry.index;
  if (link->taken != entry.index || link->posted <= entry.index)
    return false;
  std::byte *target = spacesOf(entry.part)[entry.message.place];
  crew.share(entry.message.bytes, 2 * entry.message.bytes, [&](Interval part) {
    std::memcpy(target + part.begin, link->addresses[entry.index] + part.begin, part.size());
  });
  ++link->taken;
  return true;
}

std::string MessageQueue::describeStall() const {
  const Flight &flight = flights[next];
  std::set<int> devices;
  std::set<int> ranks;
  for (const Post &entry : flight.stages[nextStage].posts)
    if (!entry.isDone) {
      devices.insert(entry.message.peer);
      ranks.insert(network.group.processOf(entry.message.peer));
    }
  return concat(describeStep(*program.program.steps[flight.step].step), ": device ", program.device,
                " on rank ", network.group.rank(), " was waiting for ",
                describeSet("device", devices), " on ", describeSet("rank", ranks));
}

} // namespace meshfuse::runtime::cpu
