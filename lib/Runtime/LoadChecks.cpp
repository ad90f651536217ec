#include "LoadChecks.h"

#include "Backend.h"
#include "Hash.h"
#include "meshfuse/Executable/Verifier.h"
#include "meshfuse/Runtime/MpiGroup.h"
#include "meshfuse/Support/Memory.h"

#include <algorithm>

namespace meshfuse::runtime {
namespace {

Status checkCustomKernels(const Executable &executable, const CustomKernels &kernels) {
  for (const Program &program : executable.programs)
    for (const Step &step : program.steps) {
      const auto *custom = std::get_if<CustomStep>(&step.action);
      if (!custom)
        continue;
      if (auto found = kernels.find(custom->name); found == kernels.end() || !found->second)
        return Error(describeStep(step), " calls the custom kernel \"", custom->name,
                     "\", which the host has not registered");
    }
  return {};
}

/// What `device` holds while weights are being bound, or during a run if that is more. The bytes
/// that it holds already are taken to be the program's arguments, as far as they can be.
int64_t demandOn(const Executable &executable, DeviceId device, int64_t heldBytes) {
  size_t deviceClass = *classOf(executable, device);
  auto scratchOf = [&](uint32_t program) {
    return executable.programs[program].scratchBytes[deviceClass];
  };
  int64_t lasting = scratchOf(executable.mainProgram);
  int64_t perRun = 0;
  for (const Tensor &tensor : executable.tensors) {
    int64_t &total = tensor.role == Role::Input || tensor.role == Role::Output ? perRun : lasting;
    total = addSizes(total, tensor.layout.bytesOn(device));
  }
  int64_t perBinding = executable.bindProgram ? scratchOf(*executable.bindProgram) : 0;
  int64_t arguments = 0;
  for (uint32_t tensor : executable.arguments)
    arguments = addSizes(arguments, executable.tensors[tensor].layout.bytesOn(device));
  return addSizes(lasting, std::max(perRun, perBinding)) - std::min(arguments, heldBytes);
}

} // namespace

std::vector<DeviceId> listLocalDevices(const Executable &executable, const Platform &platform) {
  std::vector<DeviceId> devices;
  for (const std::vector<DeviceId> &members : executable.classes)
    std::ranges::copy_if(members, std::back_inserter(devices),
                         [&](DeviceId device) { return platform.isLocal(device); });
  std::ranges::sort(devices);
  return devices;
}

Status checkLoadable(const Executable &executable, const Platform &platform,
                     const CustomKernels &customKernels) {
  MF_TRY(verify(executable));
  if (MpiGroup *group = MpiGroup::of(platform.options())) {
    MF_ASSIGN(std::string fingerprint, fingerprintOf(executable));
    MF_TRY(group->confirm("executables", "the hash " + fingerprint));
  }
  if (executable.target != platform.target())
    return Error("the program was compiled for ", executable.target == Target::CPU ? "cpu" : "cuda",
                 ", but the platform is not of that target");
  MF_TRY(checkCustomKernels(executable, customKernels));
  std::map<DeviceId, int64_t> demand;
  for (DeviceId device : listLocalDevices(executable, platform))
    demand[device] = demandOn(executable, device, platform.allocatedBytes(device));
  return platform.backend().checkCapacity(demand);
}

} // namespace meshfuse::runtime
