// Finds the lanes, gives each its script, replays them, and sums their records as a profile does.

#include "meshfuse/Planner/Simulator.h"

#include "Simulator/Checks.h"
#include "Simulator/Replay.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace meshfuse::planner {
namespace {

/// With a `stage`, the passes of the others count as `other`.
TimeShares sharesOf(const Record &record, std::optional<int64_t> stage, double step) {
  TimeShares shares{.communication = record.moving, .other = record.outsideTasks};
  double busy = record.moving + record.outsideTasks;
  for (auto [number, passes] : record.stages) {
    if (stage.value_or(number) == number) {
      shares.forward += passes.forward;
      shares.backward += passes.backward;
    } else {
      shares.other += passes.forward + passes.backward;
    }
    busy += passes.forward + passes.backward;
  }
  shares.idle = std::max(0.0, step - busy);
  return shares;
}

void addToStage(StageProfile &stage, const DeviceGroup &group, const TimeShares &shares) {
  stage.devices.insert(stage.devices.end(), group.devices.begin(), group.devices.end());
  stage.peakBytes = std::max(stage.peakBytes, group.memory.peak());
  double weight =
      static_cast<double>(group.devices.size()) / static_cast<double>(stage.devices.size());
  for (auto share : {&TimeShares::forward, &TimeShares::backward, &TimeShares::communication,
                     &TimeShares::other, &TimeShares::idle})
    stage.seconds.*share += weight * (shares.*share - stage.seconds.*share);
}

DeviceGroup makeGroup(const Scene &scene, const Lane &lane, Record &record, double step) {
  DeviceGroup group{.devices = lane.devices,
                    .seconds = sharesOf(record, std::nullopt, step),
                    .flops = record.flops,
                    .receivedBytes = roundBytes(record.receivedBytes),
                    .memory = scene.workload.memory[lane.deviceClass],
                    .capacityBytes = scene.cluster.models[lane.model].memoryBytes,
                    .tasks = std::move(record.tasks)};
  for (const auto &[number, passes] : record.stages)
    group.stages.push_back(number);
  if (scene.options.timeline)
    group.memoryOverTime = record.memory.finish();
  return group;
}

/// Devices that do nothing are in no stage, and add nothing to the bubble.
Simulation summarize(const Scene &scene, const Lanes &lanes, std::vector<Record> records) {
  Simulation result{.examples = scene.workload.examples};
  bool hasTasks = false;
  for (const Record &record : records) {
    result.stepSeconds = std::max(result.stepSeconds, record.end);
    hasTasks |= !record.stages.empty();
  }

  // Starting the devices and seeing them end is no event, and counts as idle time.
  result.stepSeconds += scene.cluster.runSeconds;

  std::map<int64_t, StageProfile> stages;
  double idle = 0;
  double available = 0;
  for (size_t lane = 0; lane < records.size(); ++lane) {
    Record &record = records[lane];
    if (!hasTasks && !record.isEmpty)
      record.stages.try_emplace(0);
    const DeviceGroup &group =
        result.groups.emplace_back(makeGroup(scene, lanes.lanes[lane], record, result.stepSeconds));
    for (int64_t number : group.stages)
      addToStage(stages.try_emplace(number, number).first->second, group,
                 sharesOf(record, number, result.stepSeconds));
    double count = record.isEmpty ? 0 : static_cast<double>(group.devices.size());
    idle += count * group.seconds.idle;
    available += count * result.stepSeconds;
    result.peakBytes = std::max(result.peakBytes, group.memory.peak());
    result.fits &= group.memory.peak() <= group.capacityBytes;
    std::ranges::move(record.trace, std::back_inserter(result.trace));
  }
  for (auto &[number, stage] : stages) {
    std::ranges::sort(stage.devices);
    result.stages.push_back(std::move(stage));
  }
  result.bubbleFraction = available > 0 ? idle / available : 0;
  return result;
}

} // namespace

Expected<Simulation> simulate(const Workload &workload, const Cluster &cluster,
                              const Software &software, const SimulationOptions &options) {
  MF_TRY(cluster.verify());
  MF_TRY(software.verify());
  MF_TRY(checkWorkload(workload, cluster));

  Scene scene{workload, cluster, software, options};
  Buckets buckets(workload);
  MF_ASSIGN(Lanes lanes, makeLanes(workload, buckets, cluster, software, options.shortcuts));
  MF_ASSIGN(Scripts scripts, makeScripts(scene, buckets, lanes));
  MF_ASSIGN(std::vector<Record> records, replay(scene, lanes, scripts));
  return summarize(scene, lanes, std::move(records));
}

Workload makeExchangeWorkload(std::vector<Exchange> exchanges) {
  std::set<DeviceId> devices;
  for (const Exchange &exchange : exchanges)
    for (DeviceId device : exchange.participants())
      devices.insert(device);
  WorkStep::Start start{std::vector<uint32_t>(exchanges.size())};
  std::iota(start.exchanges.begin(), start.exchanges.end(), 0);
  WorkFunction main{"main",
                    {{.name = "exchange", .action = std::move(start)},
                     {.name = "wait", .action = WorkStep::Wait{0}}}};
  return {.classes = {{devices.begin(), devices.end()}},
          .memory = {MemoryReport()},
          .exchanges = std::move(exchanges),
          .functions = {std::move(main)}};
}

} // namespace meshfuse::planner
