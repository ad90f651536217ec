// Colours the graph of devices, operations and links, and keeps the first of each colour.

#include "Simulator/Lanes.h"

#include "Simulator/Symmetry.h"
#include "Simulator/Teams.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"

#include <algorithm>
#include <bit>

namespace meshfuse::planner {
namespace {

template <typename... Numbers>
uint64_t labelOf(Numbers... numbers) {
  return llvm::hash_combine(std::bit_cast<uint64_t>(static_cast<double>(numbers))...);
}

/// `cluster`, with the rates that `software` reaches on its links.
Cluster slowLinks(Cluster cluster, const Software &software) {
  const std::vector<double> &efficiencies = software.linkEfficiencies;
  if (auto *tiles = std::get_if<TileMesh>(&cluster.network))
    tiles->link.rate *= efficiencies.front();
  else if (auto *hierarchy = std::get_if<Hierarchy>(&cluster.network))
    for (size_t level = 0; level < hierarchy->levels.size(); ++level)
      hierarchy->levels[level].link.rate *= efficiencies[std::min(level, efficiencies.size() - 1)];
  return cluster;
}

/// Whether the members of a collective that all wait for have equal clocks after it. Devices that
/// copy leave it one by one. Hosts that have waited for different sends stay apart, since no
/// collective holds up a host.
bool collectivesBringIntoStep(const Cluster &cluster, const Software &software) {
  bool hostsDrift = software.hostWaitsForSends && software.hostSecondsPerOp > 0;
  return !cluster.copiesOnDevice && !hostsDrift;
}

class LaneMaker {
public:
  LaneMaker(const Workload &workload, const Cluster &cluster, const Network &network,
            std::vector<Operation> operations)
      : workload(workload), cluster(cluster), network(network), operations(std::move(operations)) {}

  Lanes run(size_t bucketCount, bool joinsEqual) {
    addDevices();
    addOperations();
    colours = joinsEqual ? findEqualNodes(graph) : keepNodesApart(graph);
    listLanes();
    sumLinkSeconds();
    listMeetings(bucketCount);
    dropUnsharedLinks();
    return std::move(result);
  }

private:
  enum class Node : uint8_t { Device, Operation, Link };
  /// By a link's colour: how long equal operations keep the first such link busy.
  using LinkSeconds = std::map<uint32_t, double>;

  size_t modelOf(DeviceId device) const { return &cluster.device(device) - cluster.models.data(); }
  uint32_t laneOf(DeviceId device) const { return colours[deviceNodes.at(device)]; }
  uint32_t colourOfOperation(size_t index) const { return colours[devices.size() + index]; }

  double keepingSeconds(const Operation::Member &member) const {
    return 2 * member.keptBytes / cluster.device(member.device).memoryRate;
  }

  double busiestSeconds(const Operation &operation) const {
    double seconds = 0;
    for (auto [link, bytes] : operation.loads)
      seconds = std::max(seconds, bytes / network.rate(link));
    for (const Operation::Member &member : operation.members)
      seconds = std::max(seconds, keepingSeconds(member));
    return seconds;
  }

  double secondsPerByte(const Operation &operation) const {
    double seconds = 0;
    for (auto [link, bytes] : operation.loads)
      seconds = std::max(seconds, 1 / network.rate(link));
    return seconds;
  }

  void addDevices() {
    for (uint32_t index = 0; index < workload.classes.size(); ++index)
      for (DeviceId device : workload.classes[index])
        devices.emplace_back(device, index);
    std::ranges::sort(devices);
    for (auto [device, deviceClass] : devices) {
      deviceNodes[device] = graph.nodes.size();
      graph.nodes.push_back(labelOf(Node::Device, deviceClass, modelOf(device)));
    }
  }

  /// A device's own link needs no node: it serves one operation at a time.
  void addOperations() {
    for (const Operation &operation : operations)
      graph.nodes.push_back(labelOf(Node::Operation, operation.bucket, operation.latency,
                                    busiestSeconds(operation), secondsPerByte(operation)));
    auto node = static_cast<uint32_t>(devices.size());
    for (const Operation &operation : operations) {
      for (const Operation::Member &member : operation.members)
        graph.edges.push_back({node, deviceNodes.at(member.device),
                               labelOf(member.receivedBytes, member.keptBytes, member.sends)});
      for (auto [link, bytes] : operation.loads) {
        if (network.isOwn(link))
          continue;
        auto [entry, isNew] = linkNodes.try_emplace(link, graph.nodes.size());
        if (isNew)
          graph.nodes.push_back(labelOf(Node::Link));
        graph.edges.push_back({node, entry->second, labelOf(bytes / network.rate(link))});
      }
      ++node;
    }
  }

  void listLanes() {
    for (auto [device, deviceClass] : devices) {
      if (laneOf(device) == result.lanes.size())
        result.lanes.push_back({{}, deviceClass, modelOf(device)});
      result.lanes[laneOf(device)].devices.push_back(device);
    }
  }

  void sumLinkSeconds() {
    size_t firstLink = devices.size() + operations.size();
    std::vector<size_t> firstOfColour;
    for (size_t node = firstLink; node < colours.size(); ++node)
      if (colours[node] - colours[firstLink] == firstOfColour.size())
        firstOfColour.push_back(node);
    result.linkCount = firstOfColour.size();

    for (size_t index = 0; index < operations.size(); ++index) {
      size_t meeting = colourOfOperation(index) - colourOfOperation(0);
      linkSeconds.resize(std::max(linkSeconds.size(), meeting + 1));
      for (auto [link, bytes] : operations[index].loads) {
        if (network.isOwn(link))
          continue;
        uint32_t node = linkNodes.at(link);
        if (uint32_t colour = colours[node] - colours[firstLink]; firstOfColour[colour] == node)
          linkSeconds[meeting][colour] += bytes / network.rate(link);
      }
    }
  }

  void listMeetings(size_t bucketCount) {
    for (size_t index = 0; index < operations.size(); ++index) {
      if (colourOfOperation(index) - colourOfOperation(0) != result.meetings.size())
        continue;
      result.firstPartOfBucket.resize(operations[index].bucket + 1, result.parts.size());
      addMeeting(operations[index]);
    }
    result.firstPartOfBucket.resize(bucketCount + 1, result.parts.size());
  }

  void addMeeting(const Operation &operation) {
    // A lane's first member, and how many it has.
    std::map<uint32_t, std::pair<const Operation::Member *, double>> members;
    double allReceived = 0;
    for (const Operation::Member &member : operation.members) {
      ++members.try_emplace(laneOf(member.device), &member, 0).first->second.second;
      allReceived += member.receivedBytes;
    }
    auto number = static_cast<uint32_t>(result.meetings.size());
    Meeting &meeting =
        result.meetings.emplace_back(operation.bucket, result.parts.size(), members.size());
    std::optional<uint32_t> whole;
    if (!cluster.copiesOnDevice)
      whole = addFlow(operation.latency, busiestSeconds(operation), linkSeconds[number], 1);
    double perByte = secondsPerByte(operation);

    for (auto [lane, own] : members) {
      auto [member, count] = own;
      Part part{lane, number, whole, member->sends, member->receivedBytes};
      double seconds = part.receivedBytes * perByte + keepingSeconds(*member);
      if (!whole && part.receivedBytes > 0)
        part.flow = addFlow(operation.latency, seconds, linkSeconds[number],
                            count * part.receivedBytes / allReceived);
      else if (!whole && seconds > 0)
        part.flow = addFlow(0, seconds, {}, 0);
      meeting.senderCount += part.sends ? 1 : 0;
      result.parts.push_back(part);
    }
  }

  /// The flow causes `share` of `busy`.
  uint32_t addFlow(double latency, double seconds, const LinkSeconds &busy, double share) {
    Flow &flow = result.flows.emplace_back(latency, seconds);
    for (auto [link, linkBusy] : busy)
      flow.links.emplace_back(link, share * linkBusy / seconds);
    return result.flows.size() - 1;
  }

  /// A lane moves one flow at a time. So a link is never shared if one lane is in all its flows.
  void dropUnsharedLinks() {
    std::vector<std::vector<uint32_t>> lanesOfFlow(result.flows.size());
    for (const Part &part : result.parts)
      if (part.flow)
        lanesOfFlow[*part.flow].push_back(part.lane);
    std::vector<std::optional<std::vector<uint32_t>>> commonLanes(result.linkCount);
    for (size_t flow = 0; flow < result.flows.size(); ++flow)
      for (auto [link, use] : result.flows[flow].links) {
        const std::vector<uint32_t> &lanes = lanesOfFlow[flow];
        // A few candidates are enough: a link that is kept needlessly changes no time.
        if (!commonLanes[link])
          commonLanes[link].emplace(lanes.begin(),
                                    lanes.begin() + std::min(std::ssize(lanes), kMaxCommonLanes));
        std::erase_if(*commonLanes[link],
                      [&](uint32_t lane) { return !std::ranges::binary_search(lanes, lane); });
      }
    for (Flow &flow : result.flows) {
      for (auto [link, use] : flow.links)
        flow.topSpeed = std::min(flow.topSpeed, 1 / use);
      std::erase_if(flow.links, [&](auto link) { return !commonLanes[link.first]->empty(); });
    }
  }

  static constexpr ptrdiff_t kMaxCommonLanes = 8;

  const Workload &workload;
  const Cluster &cluster;
  const Network &network;
  std::vector<Operation> operations;

  /// With their classes, ascending.
  std::vector<std::pair<DeviceId, uint32_t>> devices;
  /// Its nodes are the devices, then the operations, then the links.
  LabelledGraph graph;
  llvm::DenseMap<DeviceId, uint32_t> deviceNodes;
  llvm::DenseMap<LinkId, uint32_t> linkNodes;
  std::vector<uint32_t> colours;
  /// By meeting.
  std::vector<LinkSeconds> linkSeconds;
  Lanes result;
};

} // namespace

std::optional<double> Lanes::secondsAlone(const Part &part) const {
  if (!meetings[part.meeting].isOfTeam || (part.flow && !flows[*part.flow].links.empty()))
    return std::nullopt;
  return part.flow ? flows[*part.flow].duration() : 0;
}

Expected<Lanes> makeLanes(const Workload &workload, const Buckets &buckets, const Cluster &cluster,
                          const Software &software, bool joinsEqual) {
  Cluster slowed = slowLinks(cluster, software);
  std::unique_ptr<Network> network = Network::of(slowed);
  MF_ASSIGN(std::vector<Operation> operations, listOperations(workload, buckets, slowed, *network));
  Lanes lanes = LaneMaker(workload, slowed, *network, std::move(operations))
                    .run(buckets.all().size(), joinsEqual);
  formTeams(lanes, buckets, joinsEqual && collectivesBringIntoStep(cluster, software));
  return lanes;
}

} // namespace meshfuse::planner
