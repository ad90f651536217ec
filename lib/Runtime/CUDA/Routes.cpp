// Which exchanges are NCCL's named collectives, and on which communicators.

#include "CUDA/Routes.h"

#include "Messages.h"

#include <algorithm>
#include <set>

namespace meshfuse::runtime::cuda {
namespace {

/// Whether the members all hold one box of `whole`, which their boxes of `parts` cut into equal
/// contiguous pieces, in order.
bool tilesEvenly(std::span<const DeviceId> group, const TensorLayout &parts,
                 const TensorLayout &whole) {
  Box shared = *whole.boxOn(group.front());
  int64_t next = 0;
  for (DeviceId device : group) {
    Box part = *parts.boxOn(device);
    if (whole.boxOn(device) != shared || part.volume() * std::ssize(group) != shared.volume())
      return false;
    if (!part.empty() && (part.intersect(shared) != part || contiguousOffset(part, shared) != next))
      return false;
    next += part.volume();
  }
  return true;
}

bool fitsCollective(const Exchange &exchange, ExchangeKind kind, std::span<const DeviceId> group) {
  switch (kind) {
  case ExchangeKind::Broadcast:
    return true;
  case ExchangeKind::AllGather:
    return tilesEvenly(group, exchange.source, exchange.target);
  case ExchangeKind::ReduceScatter:
    if (!tilesEvenly(group, exchange.target, exchange.source))
      return false;
    [[fallthrough]];
  case ExchangeKind::AllReduce:
  case ExchangeKind::Reduce:
    // A reduction is given staging memory unless NCCL's arithmetic is right for it.
    return std::ranges::all_of(group,
                               [&](DeviceId device) { return exchange.stagingBytes(device) == 0; });
  default:
    // NCCL turns its all-to-all, gather and scatter into sends and receives too.
    return false;
  }
}

} // namespace

Groups collectiveGroups(const Exchange &exchange) {
  ExchangeKind kind = exchange.kind();
  Groups groups;
  std::set<DeviceId> seen;
  for (DeviceId device : exchange.participants()) {
    if (seen.contains(device))
      continue;
    std::vector<DeviceId> group = exchange.group(device);
    seen.insert(group.begin(), group.end());
    if (!fitsCollective(exchange, kind, group))
      continue;
    // Elsewhere ranks have no meaning, and in one order more exchanges share a communicator.
    if (kind != ExchangeKind::AllGather && kind != ExchangeKind::ReduceScatter)
      std::ranges::sort(group);
    groups.push_back(std::move(group));
  }
  return groups;
}

Routes::Routes(const Executable &executable, const Placement &placement)
    : allGroups{{placement.devices()}}, chosen(executable.exchanges.size()) {
  for (size_t index = 0; index < chosen.size(); ++index) {
    const Exchange &exchange = executable.exchanges[index];
    if (!placement.crossesLanes(exchange))
      continue;
    crossLanes = true;
    // A collective has one rank for each device, and NCCL one for each GPU.
    if (placement.sharesGpus())
      continue;
    if (Groups groups = collectiveGroups(exchange); !groups.empty()) {
      chosen[index] = std::ranges::find(allGroups, groups) - allGroups.begin();
      if (chosen[index] == allGroups.size())
        allGroups.push_back(std::move(groups));
    }
  }
}

std::optional<size_t> Routes::communicatorOf(uint32_t exchange, DeviceId device) const {
  std::optional<size_t> communicator = chosen[exchange];
  return communicator && membership(*communicator, device) ? communicator : std::nullopt;
}

std::optional<Routes::Membership> Routes::membership(size_t communicator, DeviceId device) const {
  const Groups &groups = allGroups[communicator];
  for (size_t group = 0; group < groups.size(); ++group)
    if (auto found = std::ranges::find(groups[group], device); found != groups[group].end())
      return Membership{static_cast<int>(group), static_cast<int>(found - groups[group].begin())};
  return std::nullopt;
}

} // namespace meshfuse::runtime::cuda
