#include "Placement/Moves.h"

#include "meshfuse/Support/Memory.h"

namespace meshfuse::planner::placement {
namespace {

/// Whether each device holds the same data under both layouts.
bool changesNothing(const Exchange &exchange) {
  const auto &[source, target, offset] = exchange;
  if (source == target)
    return true;
  if (source.sharding.isPartial() || target.sharding.isPartial() ||
      source.sharding.mesh.size() != target.sharding.mesh.size())
    return false;
  return std::ranges::all_of(source.sharding.mesh.devices(), [&](DeviceId device) {
    return source.boxOn(device) == target.boxOn(device);
  });
}

/// Adds `count` equal exchanges as one with a further dimension. That has the same transfers with
/// `count` times their bytes, and is as many times quicker to simulate.
void addStacked(std::vector<Exchange> &exchanges, Exchange exchange, int64_t count) {
  const Shape &shape = exchange.source.shape;
  if (count == 1 || shape.size() == kMaxRank || elementCount(shape) > kMaxElements / count) {
    exchanges.insert(exchanges.end(), count, exchange);
    return;
  }
  for (TensorLayout *layout : {&exchange.source, &exchange.target}) {
    layout->shape.push_back(count);
    layout->sharding.dims.emplace_back();
  }
  exchanges.push_back(std::move(exchange));
}

} // namespace

void addShards(DeviceBytes &bytes, const TensorLayout &layout, int64_t times) {
  for (DeviceId device : layout.sharding.mesh.devices())
    bytes[device] += times * layout.bytesOn(device);
}

void addShards(DeviceBytes &bytes, const Tally<TensorLayout> &layouts, int64_t times) {
  for (const auto &[layout, count] : layouts.counts)
    addShards(bytes, layout, times * count);
}

Expected<Move> simulateMove(const Route &route, const Candidate &from, const Candidate &to,
                            const Cluster &cluster, const Software &software) {
  // State gets a copy even where the layouts agree, since its call overwrites it.
  Tally<std::pair<Exchange, bool>> tally;
  for (size_t index = 0; index < route.names.size(); ++index) {
    const Port &port = route.getTarget(to, index);
    tally.add({{route.getSource(from, to, index), port.layout}, port.isState});
  }

  Move move;
  std::vector<Exchange> exchanges;
  for (const auto &[entry, count] : tally.counts) {
    const auto &[exchange, isState] = entry;
    if (!isState && changesNothing(exchange)) {
      move.sharesSource = true;
      continue;
    }
    MF_TRY(exchange.verify());
    addShards(move.copies, exchange.target, count);
    for (DeviceId device : exchange.participants()) {
      move.bytes = addSizes(move.bytes, multiplySizes(count, exchange.receivedBytes(device)));
      // As in an executable's report: threads copy straight from each other's memory.
      move.staging[device] +=
          cluster.target == Target::CUDA ? count * exchange.stagingBytes(device) : 0;
    }
    addStacked(exchanges, exchange, count);
  }
  if (exchanges.empty())
    return move;
  MF_ASSIGN(Simulation simulation, simulate(makeExchangeWorkload(std::move(exchanges)), cluster,
                                            software, {.timeline = false}));
  move.seconds = simulation.stepSeconds;
  for (auto [device, bytes] : move.staging)
    move.devices.push_back(device);
  return move;
}

} // namespace meshfuse::planner::placement
