// One program of an executable, ready to run on the local devices.

#ifndef MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H
#define MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H

#include "Backend.h"
#include "Dataflow.h"
#include "meshfuse/Runtime/Array.h"

namespace meshfuse::runtime {

/// A backend's program with its arenas, and the table of addresses that it reads.
class ProgramRunner {
public:
  /// `devices` are the executable's local devices, ascending. With `positions`, only those steps
  /// and their waits are run.
  static Expected<ProgramRunner> create(const Platform &platform, const Executable &executable,
                                        LoadedCode &code, uint32_t program,
                                        std::span<const DeviceId> devices,
                                        const std::vector<int64_t> *positions = nullptr);

  /// When the steps of the local devices touch `tensor`.
  const Span &spanOf(uint32_t tensor) const { return spans[tensor]; }
  /// Makes later runs find `tensor` in `array`, which the caller keeps alive.
  void setTensor(uint32_t tensor, const Array &array);
  /// The same for each of `arrays`, which is by tensor, that is there.
  void setTensors(std::span<const std::optional<Array>> arrays);
  Status run(Trace *trace) { return loaded->run(memory, trace); }
  std::map<DeviceId, int64_t> receivedBytes() const;

private:
  std::vector<DeviceId> devices;
  std::vector<Span> spans;
  std::vector<std::shared_ptr<void>> arenas;
  std::vector<DeviceMemory> memory;
  /// Last, so that it ends before the memory that it refers to.
  std::unique_ptr<LoadedProgram> loaded;
};

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_PROGRAMRUNNER_H
