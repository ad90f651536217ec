// Gives each kind of exchange the steps that NCCL takes, and joins those of a bucket. The steps of
// a ring or a tree are pipelined, so their latencies add up while all links work at once.

#include "Simulator/Operations.h"

#include "Runtime/CPU/Pulls.h"
#include "Simulator/Budget.h"
#include "Workloads/RunCounts.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/IntEqClasses.h"

#include <algorithm>

namespace meshfuse::planner {
namespace {

using Member = Operation::Member;

constexpr int64_t kMaxLoads = int64_t{1} << 24;
constexpr double kPassedMessagesPerLoad = 8;

/// Sorts `entries`, and adds those with equal keys together.
template <typename Entry, typename Key, typename Add>
void combine(std::vector<Entry> &entries, Key key, Add add) {
  // Sorting by value too makes equal operations round their sums alike.
  std::ranges::sort(entries);
  size_t count = 0;
  for (const Entry &entry : entries)
    if (count > 0 && std::invoke(key, entries[count - 1]) == std::invoke(key, entry))
      add(entries[count - 1], entry);
    else
      entries[count++] = entry;
  entries.resize(count);
}

void combine(LinkBytes &loads) {
  std::erase_if(loads, [](const auto &load) { return load.second <= 0; });
  combine(loads, &LinkBytes::value_type::first,
          [](auto &sum, const auto &load) { sum.second += load.second; });
}

void combine(std::vector<Member> &members) {
  combine(members, &Member::device, [](Member &sum, const Member &member) {
    sum.receivedBytes += member.receivedBytes;
    sum.keptBytes += member.keptBytes;
    sum.sends |= member.sends;
  });
}

/// Cuts one exchange into pieces: operations that may have members in common.
class Router {
public:
  Router(const Exchange &exchange, const Cluster &cluster, const Network &network, Budget &budget)
      : exchange(exchange), kind(exchange.kind()), reduces(exchange.addends() > 1),
        copiesOnDevice(cluster.copiesOnDevice), network(network), budget(budget) {}

  Expected<std::vector<Operation>> run() {
    using enum ExchangeKind;
    bool isMessages = kind == SendRecv || kind == Gather || kind == Scatter;
    listingCost = isMessages ? findListingCost() : 0;
    llvm::DenseSet<DeviceId> seen;
    for (DeviceId device : exchange.target.sharding.mesh.devices()) {
      if (kind == Local) {
        MF_TRY(add({.members = {memberOf(device)}}));
      } else if (isMessages) {
        MF_TRY(addMessagesTo(device));
      } else if (!seen.contains(device)) {
        std::vector<DeviceId> group = exchange.group(device);
        seen.insert(group.begin(), group.end());
        std::ranges::sort(group);
        MF_TRY(addCollective(group));
      }
    }
    return std::move(pieces);
  }

private:
  /// To list one message from replicas, an exchange goes through all the messages of their shard.
  double findListingCost() const {
    const Sharding &source = exchange.source.sharding;
    auto replicas = static_cast<double>(source.mesh.sizeOf(source.replicaAxes()));
    auto receivers = static_cast<double>(exchange.target.sharding.mesh.size());
    double messages = replicas + receivers * replicas / static_cast<double>(source.mesh.size());
    // Messages that are only passed over need no memory, so more of them are allowed.
    return 1 + (replicas > 1 ? messages / kPassedMessagesPerLoad : 0);
  }

  Status add(Operation piece) {
    MF_TRY(budget.spend(static_cast<double>(piece.members.size() + piece.loads.size())));
    pieces.push_back(std::move(piece));
    return {};
  }

  Member memberOf(DeviceId device) const {
    int64_t received = exchange.receivedBytes(device);
    auto target = static_cast<double>(exchange.target.bytesOn(device));
    double kept =
        reduces ? keptInSum(target) : std::max(0.0, target - static_cast<double>(received));
    return {device, static_cast<double>(received), kept,
            exchange.source.sharding.mesh.positionOf(device).has_value()};
  }

  /// A core that sums `bytes` also reads an addend of its own, which is half of a copy.
  double keptInSum(double bytes) const { return copiesOnDevice ? bytes / 2 : 0; }

  Status addMessagesTo(DeviceId device) {
    Operation piece{.members = {{device}}};
    for (const Transfer &transfer : exchange.incoming(device)) {
      auto bytes = static_cast<double>(transfer.box.volume() * byteWidth(exchange.source.type));
      if (transfer.from == device) {
        piece.members.front().keptBytes += bytes;
        continue;
      }
      size_t before = piece.loads.size();
      piece.members.front().receivedBytes += bytes;
      piece.members.push_back({.device = transfer.from, .sends = true});
      piece.latency =
          std::max(piece.latency, network.send(transfer.from, device, bytes, piece.loads));
      MF_TRY(budget.spend(listingCost + static_cast<double>(piece.loads.size() - before)));
    }
    pieces.push_back(std::move(piece));
    return budget.spend(1);
  }

  Status addCollective(std::span<const DeviceId> group) {
    Operation piece;
    auto size = static_cast<double>(group.size());
    // A shard that does not divide evenly must not tell equal devices apart.
    double mean = 2 * (size - 1) * static_cast<double>(exchange.source.bytesOn(group[0])) / size;
    auto summed = static_cast<double>(exchange.source.bytesOn(group[0]));
    if (runtime::cpu::needsTwoRounds(exchange))
      summed /= size;
    for (DeviceId device : group)
      piece.members.push_back(kind == ExchangeKind::AllReduce
                                  ? Member{device, mean, keptInSum(summed), true}
                                  : memberOf(device));
    if (kind == ExchangeKind::AllToAll)
      routeDirectly(group, piece);
    else if (kind == ExchangeKind::Broadcast || kind == ExchangeKind::Reduce)
      routeChain(group, piece);
    else
      routeRing(group, piece);

    if (copiesOnDevice)
      piece.latency =
          network.longestLatency(group) * (runtime::cpu::needsTwoRounds(exchange) ? 2 : 1);
    else if (kind == ExchangeKind::AllReduce)
      useTreeIfFaster(group, piece);
    return add(std::move(piece));
  }

  void routeDirectly(std::span<const DeviceId> group, Operation &piece) const {
    std::vector<double> bytes;
    bytes.reserve(group.size());
    for (const Member &member : piece.members)
      bytes.push_back(member.receivedBytes / static_cast<double>(group.size() - 1));
    network.sendToAll(group, bytes, piece.loads);
    piece.latency = network.longestLatency(group);
  }

  void routeChain(std::span<const DeviceId> group, Operation &piece) const {
    bool fromRoot = kind == ExchangeKind::Broadcast;
    DeviceId root = (fromRoot ? exchange.source : exchange.target).sharding.mesh.devices().front();
    std::vector<DeviceId> chain = network.ring(group);
    std::ranges::rotate(chain, std::ranges::find(chain, root));
    if (!fromRoot)
      std::ranges::reverse(chain);
    auto bytes = static_cast<double>(exchange.target.globalBytes());
    for (size_t next = 1; next < chain.size(); ++next)
      piece.latency += network.send(chain[next - 1], chain[next], bytes, piece.loads);
  }

  /// Data goes once round the ring, less one hop; in an all-reduce twice. The largest shards set
  /// the pace of every hop.
  void routeRing(std::span<const DeviceId> group, Operation &piece) const {
    std::vector<DeviceId> ring = network.ring(group);
    double bytes = std::ranges::max(piece.members, {}, &Member::receivedBytes).receivedBytes;
    DeviceId previous = ring.back();
    double longest = 0;
    for (DeviceId device : ring) {
      double latency = network.send(previous, device, bytes, piece.loads);
      piece.latency += latency;
      longest = std::max(longest, latency);
      previous = device;
    }
    piece.latency = (piece.latency - longest) * (kind == ExchangeKind::AllReduce ? 2 : 1);
  }

  /// A tree has fewer steps than the ring, but its links carry the whole shard twice.
  void useTreeIfFaster(std::span<const DeviceId> group, Operation &piece) const {
    std::optional<double> latency = network.treeLatency(group);
    if (!latency)
      return;
    double ringSeconds = 0;
    for (auto [link, bytes] : piece.loads)
      ringSeconds = std::max(ringSeconds, bytes / network.rate(link));
    double growth = static_cast<double>(group.size()) / static_cast<double>(group.size() - 1);
    if (2 * *latency + growth * ringSeconds >= piece.latency + ringSeconds)
      return;
    piece.latency = 2 * *latency;
    for (auto &[link, bytes] : piece.loads)
      bytes *= growth;
  }

  const Exchange &exchange;
  ExchangeKind kind;
  bool reduces;
  bool copiesOnDevice;
  const Network &network;
  Budget &budget;
  double listingCost = 0;
  std::vector<Operation> pieces;
};

void repeat(Operation &piece, double times) {
  for (Member &member : piece.members) {
    member.receivedBytes *= times;
    member.keptBytes *= times;
  }
  for (auto &[link, bytes] : piece.loads)
    bytes *= times;
}

/// Joins the pieces that have a member in common. Their latencies pass together.
std::vector<Operation> join(const std::vector<Operation> &pieces) {
  llvm::IntEqClasses sets(pieces.size());
  llvm::DenseMap<DeviceId, unsigned> firstPiece;
  for (unsigned index = 0; index < pieces.size(); ++index)
    for (const Member &member : pieces[index].members)
      sets.join(index, firstPiece.try_emplace(member.device, index).first->second);
  sets.compress();

  std::vector<Operation> operations(sets.getNumClasses());
  for (unsigned index = 0; index < pieces.size(); ++index) {
    const Operation &piece = pieces[index];
    Operation &whole = operations[sets[index]];
    whole.latency = std::max(whole.latency, piece.latency);
    whole.members.insert(whole.members.end(), piece.members.begin(), piece.members.end());
    whole.loads.insert(whole.loads.end(), piece.loads.begin(), piece.loads.end());
  }
  for (Operation &operation : operations) {
    combine(operation.members);
    combine(operation.loads);
  }
  return operations;
}

} // namespace

Buckets::Buckets(const Workload &workload) : ofOneExchange(workload.exchanges.size()) {
  std::vector<double> runs = countRuns(workload);
  for (size_t function = runs.size(); function-- > 0;)
    for (const WorkStep &step : workload.functions[function].steps)
      if (const auto *start = std::get_if<WorkStep::Start>(&step.action))
        add(*start, runs[function]);
}

void Buckets::add(const WorkStep::Start &start, double times) {
  auto next = static_cast<uint32_t>(buckets.size());
  if (start.exchanges.size() != 1)
    ofOthers.try_emplace(start.exchanges, next);
  else if (!ofOneExchange[start.exchanges.front()])
    ofOneExchange[start.exchanges.front()] = next;
  uint32_t number = numberOf(start);
  if (number == next) {
    buckets.push_back(start.exchanges);
    uses.push_back(0);
  }
  uses[number] += times;
}

uint32_t Buckets::numberOf(const WorkStep::Start &start) const {
  return start.exchanges.size() == 1 ? *ofOneExchange[start.exchanges.front()]
                                     : ofOthers.at(start.exchanges);
}

Expected<std::vector<Operation>> listOperations(const Workload &workload, const Buckets &buckets,
                                                const Cluster &cluster, const Network &network) {
  Budget budget(kMaxLoads, "devices and links in its distinct communications");
  std::vector<Operation> operations;
  for (uint32_t bucket = 0; bucket < buckets.all().size(); ++bucket) {
    std::map<uint32_t, double> counts;
    for (uint32_t exchange : buckets.all()[bucket])
      ++counts[exchange];
    std::vector<Operation> pieces;
    for (auto [exchange, count] : counts) {
      MF_ASSIGN(std::vector<Operation> own,
                Router(workload.exchanges[exchange], cluster, network, budget).run());
      for (Operation &piece : own)
        repeat(pieces.emplace_back(std::move(piece)), count);
    }
    for (Operation &operation : join(pieces))
      operations.emplace_back(std::move(operation)).bucket = bucket;
  }
  return operations;
}

} // namespace meshfuse::planner
