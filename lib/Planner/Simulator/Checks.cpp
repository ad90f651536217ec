// A workload may be made by hand, so nothing about it is taken on trust.

#include "Simulator/Checks.h"

#include <algorithm>
#include <cmath>

namespace meshfuse::planner {
namespace {

/// The parts of a report then add up without overflow.
constexpr int64_t kMaxPartBytes = int64_t{1} << 59;

template <typename... Numbers>
bool areAmounts(Numbers... numbers) {
  return ((numbers >= 0 && std::isfinite(numbers)) && ...);
}

bool isValid(const KernelWork &work) {
  return areAmounts(work.cheapOps, work.costlyOps, work.readBytes, work.writtenBytes) &&
         std::ranges::all_of(work.products, [](const ProductWork &product) {
           return areAmounts(product.batch, product.m, product.n, product.k, product.share);
         });
}

class Checker {
public:
  Checker(const Workload &workload, const Cluster &cluster)
      : workload(workload), cluster(cluster), isListed(cluster.deviceCount()) {}

  Status run() {
    MF_TRY(checkClasses());
    for (size_t index = 0; index < workload.kernels.size(); ++index)
      if (!isValid(workload.kernels[index]))
        return Error("kernel ", index, ": an amount of its work is negative or not finite");
    for (size_t index = 0; index < workload.exchanges.size(); ++index)
      if (Status status = check(workload.exchanges[index]); !status.ok())
        return status.error().at(concat("exchange ", index));
    if (workload.functions.empty())
      return Error("the workload has no function");
    for (function = 0; function < workload.functions.size(); ++function)
      if (Status status = checkFunction(); !status.ok())
        return status.error().at("@" + workload.functions[function].name);
    return {};
  }

private:
  Status checkClasses() {
    if (workload.memory.size() != workload.classes.size())
      return Error("the workload has ", workload.classes.size(),
                   " classes of devices, but the memory of ", workload.memory.size());
    for (const MemoryReport &memory : workload.memory)
      for (auto [name, bytes] : memory.parts())
        if (bytes < 0 || bytes > kMaxPartBytes)
          return Error("a device has ", bytes, " bytes of ", name, ", which is not from 0 to 2^59");
    DeviceId last = 0;
    for (const std::vector<DeviceId> &devices : workload.classes)
      for (DeviceId device : devices)
        last = std::max(last, device);
    for (const std::vector<DeviceId> &devices : workload.classes)
      for (DeviceId device : devices) {
        if (device < 0 || last >= std::ssize(isListed))
          return Error("the program uses device ", device < 0 ? device : last, ", but cluster \"",
                       cluster.name, "\" has only devices 0 to ", isListed.size() - 1);
        if (isListed[device])
          return Error("the workload lists device ", device, " twice");
        isListed[device] = true;
      }
    return {};
  }

  Status check(const Exchange &exchange) const {
    MF_TRY(exchange.verify());
    for (const TensorLayout *layout : {&exchange.source, &exchange.target})
      for (DeviceId device : layout->sharding.mesh.devices())
        if (device >= std::ssize(isListed) || !isListed[device])
          return Error("device ", device, " is in no class");
    return {};
  }

  Status checkFunction() {
    const std::vector<WorkStep> &steps = workload.functions[function].steps;
    isInFlight.assign(steps.size(), false);
    for (step = 0; step < steps.size(); ++step)
      if (Status status = check(steps[step]); !status.ok())
        return status.error().at(concat("step ", step));
    if (auto open = std::ranges::find(isInFlight, 1); open != isInFlight.end())
      return Error("step ", open - isInFlight.begin(), ": no step waits for it");
    return {};
  }

  static Status checkIndex(const char *what, size_t index, size_t count) {
    if (index < count)
      return {};
    return Error("it uses ", what, " ", index, ", but can use only the first ", count);
  }

  Status check(const WorkStep &checked) {
    for (const auto *changes : {&checked.allocates, &checked.frees})
      for (auto [deviceClass, bytes] : *changes)
        MF_TRY(checkIndex("class", deviceClass, workload.classes.size()));
    return std::visit([&](const auto &action) { return checkAction(action); }, checked.action);
  }

  Status checkAction(const WorkStep::Compute &compute) const {
    for (auto [deviceClass, kernel] : compute.work) {
      MF_TRY(checkIndex("class", deviceClass, workload.classes.size()));
      MF_TRY(checkIndex("kernel", kernel, workload.kernels.size()));
    }
    return {};
  }

  Status checkAction(const WorkStep::Start &start) {
    for (uint32_t exchange : start.exchanges)
      MF_TRY(checkIndex("exchange", exchange, workload.exchanges.size()));
    isInFlight[step] = true;
    return {};
  }

  Status checkAction(const WorkStep::Wait &wait) {
    if (wait.start >= step || !std::exchange(isInFlight[wait.start], false))
      return Error("it waits for step ", wait.start, ", which is not in flight");
    return {};
  }

  Status checkAction(const WorkStep::Call &call) const {
    return checkIndex("function", call.function, function);
  }

  const Workload &workload;
  const Cluster &cluster;
  /// By device.
  std::vector<bool> isListed;
  size_t function = 0;
  size_t step = 0;
  /// By step.
  std::vector<uint8_t> isInFlight;
};

} // namespace

Status checkWorkload(const Workload &workload, const Cluster &cluster) {
  return Checker(workload, cluster).run();
}

} // namespace meshfuse::planner
