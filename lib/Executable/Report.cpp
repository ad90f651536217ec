// Computes the report. Programs are expanded once for each device class; only the bytes that a
// device receives depend on the device itself.

#include "LiveBytes.h"
#include "StepCosts.h"

#include "meshfuse/Executable/Flatten.h"
#include "meshfuse/Layout/Staging.h"
#include "meshfuse/Support/Memory.h"

#include <algorithm>
#include <map>

namespace meshfuse {
namespace {

void raise(int64_t &largest, int64_t value) { largest = std::max(largest, value); }

void add(int64_t &total, int64_t bytes) { total = addSizes(total, bytes); }

/// The total size of `ids` in the class where it is largest.
int64_t mostBytes(const Program &program, const std::vector<BufferId> &ids) {
  int64_t most = 0;
  for (size_t deviceClass = 0; deviceClass < program.scratchBytes.size(); ++deviceClass) {
    int64_t bytes = 0;
    for (BufferId id : ids)
      add(bytes, program.buffers[id].bytes[deviceClass]);
    raise(most, bytes);
  }
  return most;
}

std::string describeImplementation(const Executable &executable, const ComputeStep &step) {
  bool library = false;
  bool generated = false;
  for (const ComputeStep::Variant &variant : step.variants) {
    if (variant.kernel < 0)
      continue;
    bool isProduct = std::holds_alternative<ProductKernel>(executable.kernels[variant.kernel].body);
    (isProduct ? library : generated) = true;
  }
  if (library == generated)
    return library ? "mixed" : "none";
  return library ? "library" : "generated";
}

CommunicationReport describeStart(const Executable &executable, const StepCosts &costs,
                                  const Step &step, const StartStep &start) {
  CommunicationReport report{.kind = step.name, .location = step.location};
  std::unordered_map<DeviceId, int64_t> received;
  for (const StartStep::Item &item : start.items) {
    add(report.tensorBytes, executable.exchanges[item.exchange].target.globalBytes());
    for (auto [device, bytes] : costs.received[item.exchange]) {
      add(report.bytes, bytes);
      add(received[device], bytes);
      raise(report.maxReceivedBytes, received[device]);
    }
  }
  return report;
}

int64_t &partOf(MemoryReport &memory, Role role) {
  switch (role) {
  case Role::Input:
    return memory.inputs;
  case Role::Weight:
    return memory.weights;
  case Role::State:
    return memory.state;
  case Role::Output:
    return memory.outputs;
  case Role::Prepared:
    return memory.prepared;
  case Role::Constant:
    break;
  }
  return memory.constants;
}

/// A device's communications run one at a time, so they share their staging memory.
void addTemporaryMemory(const Executable &executable, const FlatProgram &flat, DeviceId device,
                        DeviceReport &report) {
  MemoryReport &memory = report.memory;
  raise(memory.scratch, flat.arenaBytes);
  raise(report.liveBytes, peakLiveBytes(executable, flat));
  for (const FlatStep &step : flat.steps) {
    raise(memory.workspace, workspaceBytes(executable, step));
    const auto *start = std::get_if<FlatStart>(&step.action);
    if (!start)
      continue;
    int64_t staging = 0;
    int64_t messageStaging = 0;
    for (const FlatStart::Item &item : start->items) {
      const Exchange &exchange = executable.exchanges[item.exchange];
      add(staging, executable.target == Target::CUDA ? exchange.stagingBytes(device) : 0);
      add(messageStaging, messageStagingBytes(exchange, device));
    }
    raise(memory.staging, staging);
    raise(report.messageStagingBytes, messageStaging);
  }
}

/// The steps that some device runs, by their position in the expanded order.
using Timeline = std::map<int64_t, const Step *>;

class Reporter {
public:
  Reporter(const Executable &executable, const StepCosts &costs)
      : executable(executable), costs(costs) {}

  Report run() {
    for (size_t deviceClass = 0; deviceClass < executable.classes.size(); ++deviceClass)
      addClass(deviceClass);
    std::ranges::sort(devices, {}, &DeviceReport::device);
    return {std::move(devices), describe(runSteps), describe(bindSteps)};
  }

private:
  FlatProgram expand(uint32_t program, DeviceId device, Timeline &timeline, DeviceReport &report) {
    // The verifier has flattened it before, so this cannot fail.
    FlatProgram flat = std::move(*flatten(executable, program, device));
    for (const FlatStep &step : flat.steps)
      timeline[step.position] = step.step;
    addTemporaryMemory(executable, flat, device, report);
    return flat;
  }

  void addClass(size_t deviceClass) {
    DeviceId first = executable.classes[deviceClass].front();
    DeviceReport report{.deviceClass = deviceClass,
                        .memory = tensorMemory(executable.tensors, first)};
    if (executable.bindProgram)
      expand(*executable.bindProgram, first, bindSteps, report);
    FlatProgram flat = expand(executable.mainProgram, first, runSteps, report);

    std::map<uint32_t, int64_t> exchangeUses;
    for (const FlatStep &step : flat.steps) {
      report.kernels += costs.kernels.contains(step.step) ? 1 : 0;
      if (const auto *start = std::get_if<FlatStart>(&step.action)) {
        ++report.communications;
        for (const FlatStart::Item &item : start->items)
          ++exchangeUses[item.exchange];
      }
    }
    for (DeviceId device : executable.classes[deviceClass]) {
      report.device = device;
      report.receivedBytes = 0;
      for (auto [exchange, uses] : exchangeUses)
        // A class may span the edge of a mesh whose shards are empty.
        if (auto own = costs.received[exchange].find(device); own != costs.received[exchange].end())
          add(report.receivedBytes, multiplySizes(uses, own->second));
      devices.push_back(report);
    }
  }

  PhaseReport describe(const Timeline &timeline) const {
    PhaseReport phase;
    for (auto [position, step] : timeline) {
      if (auto kernel = costs.kernels.find(step); kernel != costs.kernels.end())
        phase.kernels.push_back(kernel->second);
      if (auto start = costs.communications.find(step); start != costs.communications.end())
        phase.communications.push_back(start->second);
    }
    return phase;
  }

  const Executable &executable;
  const StepCosts &costs;
  std::vector<DeviceReport> devices;
  Timeline runSteps;
  Timeline bindSteps;
};

} // namespace

MemoryReport tensorMemory(const std::vector<Tensor> &tensors, DeviceId device) {
  MemoryReport memory;
  for (const Tensor &tensor : tensors)
    add(partOf(memory, tensor.role), tensor.layout.bytesOn(device));
  return memory;
}

StepCosts::StepCosts(const Executable &executable) {
  for (const Exchange &exchange : executable.exchanges) {
    auto &byDevice = received.emplace_back();
    for (DeviceId device : exchange.participants())
      byDevice[device] = exchange.receivedBytes(device);
  }
  for (const Program &program : executable.programs) {
    for (const Step &step : program.steps) {
      auto addKernel = [&](const auto &action, const std::string &implementation) {
        kernels[&step] = {step.name, step.location, implementation,
                          mostBytes(program, action.inputs), mostBytes(program, action.outputs)};
      };
      if (const auto *compute = std::get_if<ComputeStep>(&step.action))
        addKernel(*compute, describeImplementation(executable, *compute));
      if (const auto *custom = std::get_if<CustomStep>(&step.action))
        addKernel(*custom, "custom");
      if (const auto *start = std::get_if<StartStep>(&step.action))
        communications[&step] = describeStart(executable, *this, step, *start);
    }
  }
}

std::array<std::pair<const char *, int64_t>, 9> MemoryReport::parts() const {
  return {{{"weights", weights},
           {"prepared", prepared},
           {"constants", constants},
           {"inputs", inputs},
           {"outputs", outputs},
           {"state", state},
           {"scratch", scratch},
           {"workspace", workspace},
           {"staging", staging}}};
}

int64_t MemoryReport::peak() const {
  int64_t total = 0;
  for (auto [name, bytes] : parts())
    add(total, bytes);
  return total;
}

Report makeReport(const Executable &executable, const StepCosts &costs) {
  return Reporter(executable, costs).run();
}

Report makeReport(const Executable &executable) {
  return makeReport(executable, StepCosts(executable));
}

} // namespace meshfuse
