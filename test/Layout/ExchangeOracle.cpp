#include "ExchangeOracle.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace meshfuse::test {
namespace {

using Indices = std::vector<int64_t>;

/// What a device holds: its coordinates in the mesh, and its indices along each dimension.
struct Holding {
  Indices coordinates;
  std::vector<Indices> indices;

  int64_t count() const {
    int64_t product = 1;
    for (const Indices &along : indices)
      product *= std::ssize(along);
    return product;
  }
};

/// Deals the blocks out like cards to learn how many each shard gets, axis after axis.
Indices heldIndices(int64_t size, const Split &split, const Mesh &mesh,
                    const Indices &coordinates) {
  Indices held(size);
  std::iota(held.begin(), held.end(), 0);
  for (int axis : split.axes) {
    Indices counts(mesh.axes()[axis].size);
    for (size_t block = 0; block < held.size() / split.unit; ++block)
      counts[block % counts.size()] += split.unit;
    auto first = held.begin() + std::reduce(counts.begin(), counts.begin() + coordinates[axis]);
    held = Indices(first, first + counts[coordinates[axis]]);
  }
  return held;
}

std::map<DeviceId, Holding> holdingsOf(const TensorLayout &layout) {
  const Mesh &mesh = layout.sharding.mesh;
  std::map<DeviceId, Holding> holdings;
  Indices coordinates(mesh.axes().size());
  for (DeviceId device : mesh.devices()) {
    Holding &holding = holdings[device] = {coordinates};
    for (size_t dim = 0; dim < layout.shape.size(); ++dim)
      holding.indices.push_back(
          heldIndices(layout.shape[dim], layout.sharding.dims[dim], mesh, coordinates));
    for (size_t axis = coordinates.size(); axis-- > 0;) {
      coordinates[axis] = (coordinates[axis] + 1) % mesh.axes()[axis].size;
      if (coordinates[axis] != 0)
        break;
    }
  }
  return holdings;
}

/// For each element of `box`, moved by `offset`: its place in the shard, or -1 if it is not held.
Indices placesIn(const Holding &holding, const Box &box, const Indices &offset = {}) {
  Indices places = {0};
  for (size_t dim = 0; dim < box.dims.size(); ++dim) {
    const Indices &held = holding.indices[dim];
    Indices finer;
    for (int64_t index = box.dims[dim].begin; index < box.dims[dim].end; ++index) {
      auto found = std::find(held.begin(), held.end(), index + (offset.empty() ? 0 : offset[dim]));
      finer.push_back(found == held.end() ? -1 : found - held.begin());
    }
    Indices product;
    product.reserve(places.size() * finer.size());
    for (int64_t major : places)
      for (int64_t minor : finer)
        product.push_back(major < 0 || minor < 0 ? -1 : major * std::ssize(held) + minor);
    places = std::move(product);
  }
  return places;
}

bool isOneRange(const Indices &places) {
  return places.back() - places.front() + 1 == std::ssize(places);
}

class Oracle {
public:
  explicit Oracle(const Exchange &exchange)
      : exchange(exchange), sources(holdingsOf(exchange.source)),
        targets(holdingsOf(exchange.target)), kind(exchange.kind()) {
    const Sharding &source = exchange.source.sharding;
    for (int axis : exchange.target.sharding.partialAxes)
      if (exchange.target.sharding.mesh.axes()[axis].size > 1)
        kept.insert(axis);
    for (int axis : source.partialAxes) {
      if (!kept.contains(axis)) {
        reduced.insert(axis);
        addends *= source.mesh.axes()[axis].size;
      }
    }
    for (DeviceId device : exchange.participants()) {
      incoming[device] = exchange.incoming(device);
      outgoing[device] = exchange.outgoing(device);
    }
  }

  Status run() {
    if (exchange.addends() != addends)
      return Error("it counts ", exchange.addends(), " addends");
    for (const auto &[device, transfers] : incoming)
      if (Status status = check(device); !status.ok())
        return status.error().at(concat("device ", device));
    return {};
  }

private:
  Status check(DeviceId device) {
    for (const Transfer &transfer : incoming[device])
      MF_TRY(checkSender(transfer, device));
    MF_TRY(checkCoverage(device));
    MF_TRY(checkBothEndsAgree(device));
    MF_TRY(checkGroup(device));
    MF_TRY(checkReceivedBytes(device));
    return checkStagingBytes(device);
  }

  /// Which addend `holder` has, if it is one that `receiver` may use.
  std::optional<int64_t> addendFor(DeviceId holder, DeviceId receiver) {
    if (!sources.contains(holder))
      return std::nullopt;
    const Indices &coordinates = sources[holder].coordinates;
    for (int axis : kept)
      if (coordinates[axis] != targets[receiver].coordinates[axis])
        return std::nullopt;
    int64_t addend = 0;
    for (int axis : reduced)
      addend = addend * exchange.source.sharding.mesh.axes()[axis].size + coordinates[axis];
    return addend;
  }

  Status checkSender(const Transfer &transfer, DeviceId device) {
    if (transfer.to != device || !targets.contains(device) || transfer.box.empty())
      return Error("a transfer is empty or misaddressed");
    if (addendFor(transfer.from, device) != transfer.addend)
      return Error("device ", transfer.from, " does not hold addend ", transfer.addend);
    if (std::ranges::min(placesIn(sources[transfer.from], transfer.box, exchange.offset)) < 0)
      return Error("device ", transfer.from, " sends what it does not hold");
    if (transfer.from != device && addendFor(device, device) == transfer.addend &&
        std::ranges::max(placesIn(sources[device], transfer.box, exchange.offset)) >= 0)
      return Error("it is sent an element that it holds");
    return {};
  }

  /// Every element that the source has must get each addend once, in order; the others none.
  Status checkCoverage(DeviceId device) {
    if (!targets.contains(device))
      return {};
    Indices received(targets[device].count());
    for (const Transfer &transfer : incoming[device])
      for (int64_t place : placesIn(targets[device], transfer.box))
        if (place < 0 || received[place]++ != transfer.addend)
          return Error("an element is unwanted, repeated or out of order");
    Box inSource = Box::whole(exchange.source.shape);
    for (size_t dim = 0; dim < exchange.offset.size(); ++dim)
      inSource.dims[dim] = {-exchange.offset[dim], inSource.dims[dim].end - exchange.offset[dim]};
    Indices expected(received.size());
    for (int64_t place : placesIn(targets[device], inSource))
      if (place >= 0)
        expected[place] = addends;
    return received == expected ? Status() : Error("an element is missing");
  }

  Status checkBothEndsAgree(DeviceId device) {
    std::map<DeviceId, std::vector<Transfer>> expected;
    std::map<DeviceId, std::vector<Transfer>> sent;
    for (const auto &[receiver, transfers] : incoming)
      for (const Transfer &transfer : transfers)
        if (transfer.from == device)
          expected[receiver].push_back(transfer);
    for (const Transfer &transfer : outgoing[device])
      sent[transfer.to].push_back(transfer);
    return sent == expected ? Status() : Error("it does not send what the others expect");
  }

  Status checkGroup(DeviceId device) {
    std::vector<DeviceId> group = exchange.group(device);
    if (std::ranges::count(group, device) != 1 || (kind == ExchangeKind::Local && group.size() > 1))
      return Error("its group is wrong");
    if (exchange.group(group.front()) != group)
      return Error("its group's first device disagrees about the group");
    for (const Transfer &transfer : incoming[device])
      if (std::ranges::count(group, transfer.from) == 0)
        return Error("device ", transfer.from, " sends from outside its group");
    return {};
  }

  Status checkReceivedBytes(DeviceId device) {
    int64_t elements = 0;
    if (kind == ExchangeKind::AllReduce) {
      int64_t next = 0;
      for (DeviceId peer : exchange.group(device)) {
        Interval range = exchange.reducedRange(peer);
        if (std::exchange(next, range.end) != range.begin)
          return Error("the reduced ranges leave a gap");
        elements += range.size() * (peer == device ? addends - 1 : 1);
      }
      if (next != targets[device].count())
        return Error("the reduced ranges do not cover the shard");
    } else {
      for (const Transfer &transfer : incoming[device])
        elements += transfer.from == device ? 0 : transfer.box.volume();
    }
    if (exchange.receivedBytes(device) != elements * byteWidth(exchange.source.type))
      return Error("it receives ", elements, " elements, not ", exchange.receivedBytes(device),
                   " bytes");
    return {};
  }

  /// Plays a transport that packs each distinct box that is not contiguous, and unpacks likewise.
  Status checkStagingBytes(DeviceId device) {
    int64_t bound = exchange.stagingBytes(device);
    bool reducesInPlace = addends > 1 && kind != ExchangeKind::SendRecv && bound == 0;
    if (kind == ExchangeKind::AllReduce || reducesInPlace)
      return {};
    int64_t elements = 0;
    std::set<Box> packed;
    for (const Transfer &transfer : outgoing[device])
      if (transfer.to != device &&
          !isOneRange(placesIn(sources[device], transfer.box, exchange.offset)) &&
          packed.insert(transfer.box).second)
        elements += transfer.box.volume();
    for (const Transfer &transfer : incoming[device])
      if (transfer.from != device &&
          (addends > 1 || !isOneRange(placesIn(targets[device], transfer.box))))
        elements += transfer.box.volume();
    if (elements * byteWidth(exchange.source.type) > bound ||
        bound > exchange.source.bytesOn(device) + addends * exchange.target.bytesOn(device))
      return Error("it stages ", elements, " elements, with a bound of ", bound, " bytes");
    return {};
  }

  const Exchange &exchange;
  std::map<DeviceId, Holding> sources;
  std::map<DeviceId, Holding> targets;
  ExchangeKind kind;
  std::set<int> kept;
  std::set<int> reduced;
  int64_t addends = 1;
  std::map<DeviceId, std::vector<Transfer>> incoming;
  std::map<DeviceId, std::vector<Transfer>> outgoing;
};

std::string describe(const TensorLayout &layout) {
  std::string text = toString(layout.shape) + " " + toString(layout.sharding) + " on";
  for (const MeshAxis &axis : layout.sharding.mesh.axes())
    text += concat(" ", axis.name, "=", axis.size);
  const std::vector<DeviceId> &devices = layout.sharding.mesh.devices();
  return text + " " + toString(Indices(devices.begin(), devices.end()));
}

} // namespace

std::string findFault(const Exchange &exchange) {
  Status status = exchange.verify();
  if (status.ok())
    status = Oracle(exchange).run();
  if (status.ok())
    return "";
  return concat(status.error().message(), "\n  from ", describe(exchange.source), "\n  to ",
                describe(exchange.target), "\n  offset ", toString(exchange.offset));
}

} // namespace meshfuse::test
