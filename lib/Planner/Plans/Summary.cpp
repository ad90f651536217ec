// Adds up a workload by device. Each function is visited once, however often it is called.

#include "meshfuse/Planner/Summary.h"

#include "Workloads/RunCounts.h"

#include "meshfuse/Support/Memory.h"

#include "llvm/ADT/STLExtras.h"

#include <map>

namespace meshfuse::planner {
namespace {

/// At most INT64_MAX.
int64_t toCount(double runs) { return runs < 0x1p63 ? static_cast<int64_t>(runs) : INT64_MAX; }

struct StepTotals {
  std::vector<double> flopsByClass;
  std::vector<double> runsByExchange;
};

StepTotals addUpSteps(const Workload &workload) {
  StepTotals totals{std::vector<double>(workload.classes.size()),
                    std::vector<double>(workload.exchanges.size())};
  for (auto [function, runs] : llvm::zip_equal(workload.functions, countRuns(workload))) {
    for (const WorkStep &step : function.steps) {
      if (const auto *start = std::get_if<WorkStep::Start>(&step.action))
        for (uint32_t exchange : start->exchanges)
          totals.runsByExchange[exchange] += runs;
      if (const auto *compute = std::get_if<WorkStep::Compute>(&step.action))
        for (auto [deviceClass, kernel] : compute->work)
          for (const ProductWork &product : workload.kernels[kernel].products)
            totals.flopsByClass[deviceClass] += runs * product.flops();
    }
  }
  return totals;
}

template <typename Amount>
double getImbalance(const std::vector<DeviceSummary> &devices, Amount amountOf) {
  double sum = 0, largest = 0;
  for (const DeviceSummary &device : devices) {
    auto amount = static_cast<double>(std::invoke(amountOf, device));
    sum += amount;
    largest = std::max(largest, amount);
  }
  return sum > 0 ? std::max(largest * static_cast<double>(devices.size()) / sum - 1, 0.0) : 0;
}

} // namespace

PlanSummary summarize(const Workload &workload) {
  StepTotals totals = addUpSteps(workload);
  std::map<DeviceId, DeviceSummary> devices;
  for (auto [index, members] : llvm::enumerate(workload.classes))
    for (DeviceId device : members)
      devices[device] = {
          .device = device, .memory = workload.memory[index], .flops = totals.flopsByClass[index]};

  PlanSummary summary;
  for (auto [index, argument] : llvm::enumerate(workload.arguments)) {
    if (argument.role != Role::Weight && argument.role != Role::State)
      continue;
    summary.parameters.push_back(
        {argument.name.empty() ? concat('%', index) : argument.name, argument.layout});
    for (DeviceId device : argument.layout.sharding.mesh.devices())
      devices[device].parameterBytes += argument.layout.bytesOn(device);
  }
  for (auto [exchange, runs] : llvm::zip_equal(workload.exchanges, totals.runsByExchange))
    for (DeviceId device : exchange.participants()) {
      int64_t &received = devices[device].receivedBytes;
      received = addSizes(received, multiplySizes(toCount(runs), exchange.receivedBytes(device)));
    }

  for (const DeviceSummary &device : llvm::make_second_range(devices)) {
    summary.devices.push_back(device);
    summary.communicatedBytes = addSizes(summary.communicatedBytes, device.receivedBytes);
  }
  summary.parameterImbalance = getImbalance(summary.devices, &DeviceSummary::parameterBytes);
  summary.memoryImbalance =
      getImbalance(summary.devices, [](const auto &device) { return device.memory.peak(); });
  summary.flopsImbalance = getImbalance(summary.devices, &DeviceSummary::flops);
  return summary;
}

} // namespace meshfuse::planner
