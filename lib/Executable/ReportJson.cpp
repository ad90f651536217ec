// The report for programs to read. Its keys are public: docs/compiling.md lists them.

#include "meshfuse/Executable/Report.h"

#include <nlohmann/json.hpp>

namespace meshfuse {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

Json describe(const DeviceReport &device) {
  Json memory;
  for (auto [name, bytes] : device.memory.parts())
    memory[name] = bytes;
  return {{"device", device.device},
          {"class", device.deviceClass},
          {"received_bytes", device.receivedBytes},
          {"message_staging_bytes", device.messageStagingBytes},
          {"peak_bytes", device.memory.peak()},
          {"live_bytes", device.liveBytes},
          {"kernels", device.kernels},
          {"communications", device.communications},
          {"memory", memory}};
}

Json describe(const KernelReport &kernel) {
  return {{"name", kernel.name},
          {"implementation", kernel.implementation},
          {"read_bytes", kernel.readBytes},
          {"written_bytes", kernel.writtenBytes},
          {"location", kernel.location}};
}

Json describe(const CommunicationReport &communication) {
  return {{"kind", communication.kind},
          {"bytes", communication.bytes},
          {"max_received_bytes", communication.maxReceivedBytes},
          {"tensor_bytes", communication.tensorBytes},
          {"location", communication.location}};
}

template <typename Entry>
Json describe(const std::vector<Entry> &entries) {
  Json list = Json::array();
  for (const Entry &entry : entries)
    list.push_back(describe(entry));
  return list;
}

Json describe(const PhaseReport &phase) {
  return {{"kernels", describe(phase.kernels)}, {"communications", describe(phase.communications)}};
}

} // namespace

std::string reportAsJson(const Executable &executable) {
  Report report = makeReport(executable);
  Json json = {{"format", "meshfuse-report"},
               {"version", kReportVersion},
               {"target", executable.target == Target::CPU ? "cpu" : "cuda"},
               {"arch", executable.arch},
               {"devices", describe(report.devices)}};
  json.update(describe(report.run));
  json["bind"] = describe(report.bind);
  // File names need not be UTF-8, and the library would throw.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace meshfuse
