#include "Binder.h"

#include "ProgramRunner.h"
#include "meshfuse/Runtime/Arguments.h"

#include <algorithm>

namespace meshfuse::runtime {

Binder::Binder(const Platform &platform, const Executable &executable, LoadedCode &code,
               std::span<const DeviceId> devices, std::span<std::optional<Array>> arrays)
    : platform(platform), executable(executable), code(code), devices(devices), arrays(arrays),
      owner(platform.ledger().newOwner()), readByRuns(findTensorsOfRuns(executable)),
      isGiven(executable.tensors.size()) {
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument)
    if (executable.tensors[executable.arguments[argument]].role == Role::Weight)
      weights.push_back(argument);
}

Status Binder::load() {
  MF_ASSIGN(tasks, findBindTasks(executable));
  for (size_t task = 0; task < tasks.size(); ++task)
    pendingTasks.insert(task);
  for (uint32_t index = 0; index < executable.tensors.size(); ++index) {
    const Tensor &tensor = executable.tensors[index];
    if (tensor.role != Role::Constant)
      continue;
    auto whole = HostTensor::view(tensor.layout.type, tensor.layout.shape, tensor.data.data());
    MF_ASSIGN(Array array, Array::distribute(platform, whole, tensor.layout.sharding));
    MF_TRY(freeze(index, array));
  }
  return weights.empty() ? runReadyTasks() : Status();
}

Status Binder::freeze(uint32_t tensor, const Array &array) {
  MF_ASSIGN(frozen[tensor], platform.ledger().freeze(array, owner));
  arrays[tensor] = frozen[tensor]->array;
  return {};
}

Status Binder::bind(std::span<const size_t> arguments) {
  std::set<uint32_t> changed;
  for (size_t argument : arguments) {
    changed.insert(executable.arguments[argument]);
    isGiven[executable.arguments[argument]] = true;
  }
  for (size_t task = 0; task < tasks.size(); ++task)
    if (std::ranges::any_of(tasks[task].weights, [&](uint32_t t) { return changed.contains(t); }))
      pendingTasks.insert(task);
  Status status = runReadyTasks();
  dropUnneededWeights();
  return status;
}

void Binder::dropUnneededWeights() {
  std::set<uint32_t> waiting;
  for (size_t task : pendingTasks)
    waiting.insert(tasks[task].weights.begin(), tasks[task].weights.end());
  for (size_t argument : weights)
    if (uint32_t tensor = executable.arguments[argument];
        !readByRuns[tensor] && !waiting.contains(tensor))
      arrays[tensor].reset();
}

/// Runs the pending tasks whose weights are all at hand.
Status Binder::runReadyTasks() {
  std::vector<size_t> ready;
  std::vector<int64_t> positions;
  for (size_t index : pendingTasks) {
    const BindTask &task = tasks[index];
    if (!std::ranges::all_of(task.weights, [&](uint32_t t) { return arrays[t].has_value(); }))
      continue;
    ready.push_back(index);
    positions.insert(positions.end(), task.positions.begin(), task.positions.end());
    for (uint32_t tensor : task.prepared) {
      // Another executor may hold the old one, so it is replaced and not overwritten.
      frozen.erase(tensor);
      arrays[tensor].reset();
      MF_ASSIGN(arrays[tensor], Array::allocate(platform, executable.tensors[tensor].layout));
    }
  }
  MF_TRY(runSteps(std::move(positions)));
  for (size_t index : ready) {
    for (uint32_t tensor : tasks[index].prepared)
      MF_TRY(freeze(tensor, *arrays[tensor]));
    pendingTasks.erase(index);
  }
  return {};
}

/// Binding is rare, so its program and its scratch memory last only as long as this call.
Status Binder::runSteps(std::vector<int64_t> positions) {
  if (positions.empty())
    return {};
  std::ranges::sort(positions);
  MF_ASSIGN(ProgramRunner runner,
            ProgramRunner::create(platform, executable, code, *executable.bindProgram, devices,
                                  &positions));
  runner.setTensors(arrays);
  return runner.run(nullptr);
}

Status Binder::checkBound() const {
  for (size_t argument : weights)
    if (!isGiven[executable.arguments[argument]])
      return Error("weights must be bound before a run, and ",
                   describeArgument(executable, argument), " is not");
  if (pendingTasks.empty())
    return {};
  for (size_t argument : weights)
    if (uint32_t tensor = executable.arguments[argument];
        !arrays[tensor] && std::ranges::count(tasks[*pendingTasks.begin()].weights, tensor) > 0)
      return Error(describeArgument(executable, argument),
                   " must be bound again, because binding combines it with a weight that changed");
  return Error("weights must be bound before a run, and the latest binding failed");
}

} // namespace meshfuse::runtime
