// Which process and which GPU each logical device is on.

#include "CUDA/Placement.h"

#include "meshfuse/Runtime/MpiGroup.h"

#include <algorithm>
#include <map>

namespace meshfuse::runtime::cuda {

int processOf(const PlatformOptions &options, DeviceId device) {
  return options.processes ? options.processes->processOf(device) : 0;
}

int gpuOf(const PlatformOptions &options, DeviceId device) {
  if (!options.gpus.empty())
    return options.gpus[device % options.gpus.size()];
  const MpiGroup *group = MpiGroup::of(options);
  if (!group)
    return device;
  const MpiGroup::Place &place = group->placeOf(group->processOf(device));
  return place.localRank + device / group->size() * place.localSize;
}

bool isLocal(const PlatformOptions &options, DeviceId device) {
  return !options.processes || processOf(options, device) == options.processes->rank();
}

Status checkGpuCount(const PlatformOptions &options, std::span<const DeviceId> devices, int found) {
  int last = -1;
  for (DeviceId device : devices)
    if (isLocal(options, device))
      last = std::max(last, gpuOf(options, device));
  if (last < found)
    return {};
  std::string have = concat(found, found == 1 ? " was found" : " were found");
  if (!options.gpus.empty())
    return Error("--gpus names GPU ", last, ", but GPUs count from 0 and ", have);
  return Error(concat(last + 1), last == 0 ? " GPU is" : " GPUs are", " needed, but ", have,
               found == 0 ? ""
                          : "; to put every device on the first GPU, pass --gpus 0 "
                            "(PlatformOptions::gpus)");
}

Placement::Placement(const PlatformOptions &options, const Executable &executable) {
  for (const std::vector<DeviceId> &members : executable.classes)
    allDevices.insert(allDevices.end(), members.begin(), members.end());
  std::ranges::sort(allDevices);

  std::map<std::pair<int, int>, int> known;
  for (DeviceId device : allDevices) {
    Lane lane = {processOf(options, device), gpuOf(options, device)};
    auto [entry, isNew] = known.try_emplace({lane.process, lane.gpu}, allLanes.size());
    if (isNew)
      allLanes.push_back(lane);
    allLanes[entry->second].devices.push_back(device);
    laneIndices.push_back(entry->second);
  }
}

int Placement::laneOf(DeviceId device) const {
  return laneIndices[std::ranges::lower_bound(allDevices, device) - allDevices.begin()];
}

bool Placement::crossesLanes(const Exchange &exchange) const {
  if (exchange.kind() == ExchangeKind::Local)
    return false;
  std::vector<DeviceId> participants = exchange.participants();
  return std::ranges::any_of(participants, [&](DeviceId device) {
    return laneOf(device) != laneOf(participants.front());
  });
}

} // namespace meshfuse::runtime::cuda
