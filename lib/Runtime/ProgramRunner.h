// One program of an executable, ready to run on the local devices.

#ifndef MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H
#define MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H

#include "Backend.h"
#include "meshfuse/Runtime/Array.h"

namespace meshfuse::runtime {

/// A backend's program with its arenas, and the table of addresses that it reads.
class ProgramRunner {
public:
  /// `devices` are the executable's local devices, ascending.
  static Expected<ProgramRunner> create(const Platform &platform, const Executable &executable,
                                        LoadedCode &code, uint32_t program,
                                        std::span<const DeviceId> devices);

  /// Whether a step of a local device touches `tensor`.
  bool uses(uint32_t tensor) const { return used[tensor]; }
  /// Makes later runs find `tensor` in `array`, which the caller keeps alive.
  void setTensor(uint32_t tensor, const Array &array);
  Status run(Trace *trace) { return loaded->run(memory, trace); }
  std::map<DeviceId, int64_t> receivedBytes() const;

private:
  std::vector<DeviceId> devices;
  std::vector<bool> used;
  std::vector<std::shared_ptr<void>> arenas;
  std::vector<DeviceMemory> memory;
  /// Last, so that it ends before the memory that it refers to.
  std::unique_ptr<LoadedProgram> loaded;
};

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H
