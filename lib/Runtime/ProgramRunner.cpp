#include "ProgramRunner.h"

#include "DeviceBuffer.h"

namespace meshfuse::runtime {

Expected<ProgramRunner> ProgramRunner::create(const Platform &platform,
                                              const Executable &executable, LoadedCode &code,
                                              uint32_t program, std::span<const DeviceId> devices,
                                              const std::vector<int64_t> *positions) {
  ProgramRunner runner;
  runner.devices.assign(devices.begin(), devices.end());
  runner.spans.resize(executable.tensors.size());
  std::vector<DeviceProgram> programs;
  for (DeviceId device : devices) {
    MF_ASSIGN(FlatProgram flat, flatten(executable, program, device));
    if (positions)
      keepSteps(flat, *positions);
    addSpans(flat, runner.spans);
    MF_ASSIGN(std::shared_ptr<void> arena, allocateDeviceBuffer(platform, device, flat.arenaBytes));
    runner.memory.push_back({arena.get(), std::vector<void *>(executable.tensors.size())});
    runner.arenas.push_back(std::move(arena));
    programs.push_back({device, std::move(flat)});
  }
  MF_ASSIGN(runner.loaded, code.prepare(std::move(programs)));
  return runner;
}

void ProgramRunner::setTensor(uint32_t tensor, const Array &array) {
  if (!spans[tensor].isUsed())
    return;
  // An address that is left alone stays in the cache of the device's thread.
  for (size_t index = 0; index < devices.size(); ++index)
    if (void *address = array.data(devices[index]); memory[index].tensors[tensor] != address)
      memory[index].tensors[tensor] = address;
}

void ProgramRunner::setTensors(std::span<const std::optional<Array>> arrays) {
  for (uint32_t tensor = 0; tensor < arrays.size(); ++tensor)
    if (arrays[tensor])
      setTensor(tensor, *arrays[tensor]);
}

std::map<DeviceId, int64_t> ProgramRunner::receivedBytes() const {
  std::vector<int64_t> bytes = loaded->receivedBytes();
  std::map<DeviceId, int64_t> byDevice;
  for (size_t index = 0; index < bytes.size(); ++index)
    byDevice[devices[index]] = bytes[index];
  return byDevice;
}

} // namespace meshfuse::runtime
