#include "Driver/Settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace meshfuse::emulator {
namespace {

std::string_view variable(std::string_view suffix) {
  const char *text = std::getenv(concat("MESHFUSE_EMULATOR_", suffix).c_str());
  return text ? text : "";
}

template <typename T>
Expected<T> number(std::string_view suffix, T unset, T limit) {
  std::string_view text = variable(suffix);
  if (text.empty())
    return unset;
  T value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= T{0} && value <= limit)
    return value;
  return Error("MESHFUSE_EMULATOR_", suffix, " is '", text, "', not a number from 0 to ", limit);
}

Expected<Settings::Fault> injectedFault() {
  constexpr std::array<std::string_view, 4> names = {"", "drop-barriers", "drop-event-waits",
                                                     "swap-collectives"};
  const auto *found = std::ranges::find(names, variable("FAULT"));
  if (found == names.end())
    return Error("MESHFUSE_EMULATOR_FAULT is '", variable("FAULT"), "', not ", names[1], ", ",
                 names[2], " or ", names[3]);
  return static_cast<Settings::Fault>(found - names.begin());
}

} // namespace

Expected<Settings> Settings::fromEnvironment() {
  Settings settings;
  MF_ASSIGN(settings.gpuCount, number("GPUS", settings.gpuCount, 4096));
  MF_ASSIGN(settings.seed, number("SEED", settings.seed, UINT64_MAX));
  MF_ASSIGN(settings.stallSeconds, number("STALL_SECONDS", settings.stallSeconds, 1e6));
  MF_ASSIGN(settings.fault, injectedFault());
  MF_ASSIGN(uint64_t mebibytes,
            number("MEMORY_MIB", settings.memoryBytes >> 20, uint64_t{1} << 18));
  settings.memoryBytes = mebibytes << 20;
  MF_ASSIGN(double capability, number("CAPABILITY", settings.capability / 10.0, 20.0));
  settings.capability = static_cast<int>(std::lround(capability * 10));
  MF_ASSIGN(settings.driverVersion, number("DRIVER_VERSION", settings.driverVersion, 99000));
  return settings;
}

} // namespace meshfuse::emulator
