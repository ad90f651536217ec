// What the environment says about the emulated machine. docs/emulation.md lists the variables.

#ifndef MESHFUSE_TEST_EMULATOR_DRIVER_SETTINGS_H
#define MESHFUSE_TEST_EMULATOR_DRIVER_SETTINGS_H

#include "meshfuse/Support/Error.h"

#include <cstdint>

namespace meshfuse::emulator {

struct Settings {
  enum class Fault : uint8_t { None, DropBarriers, DropEventWaits, SwapCollectives };

  static Expected<Settings> fromEnvironment();

  int gpuCount = 64;
  /// 90 for compute capability 9.0.
  int capability = 90;
  int driverVersion = 13000;
  uint64_t memoryBytes = uint64_t{80} << 30;
  uint64_t seed = 0;
  double stallSeconds = 60;
  Fault fault = Fault::None;
};

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_DRIVER_SETTINGS_H
