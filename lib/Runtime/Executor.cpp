// The part of running that is the same on every target: checks, and who owns each tensor.

#include "meshfuse/Runtime/Executor.h"

#include "ArgumentChecks.h"
#include "ArrayPool.h"
#include "Hash.h"
#include "MemoryLedger.h"
#include "ProgramRunner.h"
#include "Tasks.h"
#include "meshfuse/Executable/Verifier.h"
#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/MpiGroup.h"

#include <algorithm>
#include <mutex>
#include <set>

namespace meshfuse {
namespace {

Status checkCustomKernels(const Executable &executable, const CustomKernels &kernels) {
  for (const Program &program : executable.programs)
    for (const Step &step : program.steps) {
      const auto *custom = std::get_if<CustomStep>(&step.action);
      if (!custom)
        continue;
      if (auto found = kernels.find(custom->name); found == kernels.end() || !found->second)
        return Error(runtime::describeStep(step), " calls the custom kernel \"", custom->name,
                     "\", which the host has not registered");
    }
  return {};
}

/// What each local device holds while weights are being bound, or during a run if that is more.
/// Memory that the platform holds already is taken to be the program's arguments, where it can be.
std::map<DeviceId, int64_t> localDemand(const Executable &executable, const Platform &platform) {
  // Far above any machine, and far below overflow.
  constexpr int64_t kCeiling = int64_t{1} << 60;
  std::map<DeviceId, int64_t> demand;
  for (size_t index = 0; index < executable.classes.size(); ++index) {
    const std::vector<DeviceId> &devices = executable.classes[index];
    auto scratch = [&](uint32_t program) {
      return std::min(kCeiling, executable.programs[program].scratchBytes[index]);
    };
    for (DeviceId device : devices) {
      if (!platform.isLocal(device))
        continue;
      int64_t bound = scratch(executable.mainProgram);
      int64_t perRun = 0;
      int64_t arguments = 0;
      for (uint32_t tensor : executable.arguments)
        arguments =
            std::min(kCeiling, arguments + executable.tensors[tensor].layout.bytesOn(device));
      for (const Tensor &tensor : executable.tensors) {
        bool isPerRun = tensor.role == Role::Input || tensor.role == Role::Output;
        int64_t &total = isPerRun ? perRun : bound;
        total = std::min(kCeiling, total + tensor.layout.bytesOn(device));
      }
      demand[device] =
          bound + std::max(perRun, executable.bindProgram ? scratch(*executable.bindProgram) : 0) -
          std::min(arguments, platform.allocatedBytes(device));
    }
  }
  return demand;
}

/// Whether the shards of one could be those of the other.
bool haveEqualShards(const TensorLayout &a, const TensorLayout &b) {
  const std::vector<DeviceId> &devices = a.sharding.mesh.devices();
  return devices == b.sharding.mesh.devices() &&
         std::ranges::all_of(devices, [&](DeviceId id) { return a.bytesOn(id) == b.bytesOn(id); });
}

} // namespace

struct Executor::State {
  Platform platform;
  Executable executable;
  CustomKernels customKernels;
  runtime::MemoryLedger::Owner owner = platform.ledger().newOwner();

  std::vector<DeviceId> devices;
  /// Which of the executable's arguments `bind` takes, and which `run` takes.
  std::vector<size_t> weightArguments;
  std::vector<size_t> runArguments;

  std::vector<runtime::BindTask> bindTasks;
  /// By tensor: whether a run on any device, local or not, needs it.
  std::vector<bool> readByRuns;

  /// Guards all that follows.
  std::mutex mutex;
  /// By tensor. Between runs it holds only constants, and what binding left. The caller's arrays
  /// are held through `Array::share`, so no donation can take their memory away.
  std::vector<std::optional<Array>> arrays;
  /// The constants and the prepared tensors, which other executors may hold too.
  std::map<uint32_t, std::shared_ptr<const runtime::FrozenArray>> frozen;
  /// By tensor: whether a weight has been given; and the tasks that have yet to run on the latest.
  std::vector<bool> isGiven;
  std::set<size_t> pendingTasks;
  std::map<uint32_t, ArrayPool> outputPools;
  std::unique_ptr<runtime::LoadedCode> code;
  std::optional<runtime::ProgramRunner> main;
  /// What a run works in, kept so that the next allocates nothing.
  ArrayPool::Records records;
  std::vector<Array> staged;
  std::vector<uint32_t> spare;
  std::vector<runtime::Extent> extents;

  Status load();
  Status createTensors();
  Status freeze(uint32_t tensor, const Array &array);
  Status bind(std::span<const size_t> arguments, std::span<const Array> weights);
  Status runReadyTasks();
  Status runBindSteps(std::vector<int64_t> positions);
  Status checkBound() const;
  Status holdArguments(std::span<const size_t> arguments, std::span<const Array> values);
  Status placeOutputs(std::span<const size_t> donated);
  /// Leaves the results in `staged`.
  Status run(std::span<const Array> inputs, const RunOptions &options);

  Role roleOf(size_t argument) const {
    return executable.tensors[executable.arguments[argument]].role;
  }

  bool isResult(uint32_t tensor) const {
    return std::ranges::count(executable.results, tensor) > 0;
  }

  void hold(uint32_t tensor, Array array) {
    main->setTensor(tensor, array);
    arrays[tensor] = std::move(array);
  }
};

Status Executor::State::load() {
  MF_TRY(verify(executable));
  if (MpiGroup *group = MpiGroup::of(platform.options())) {
    MF_ASSIGN(std::string fingerprint, runtime::fingerprintOf(executable));
    MF_TRY(group->confirm("executables", "the hash " + fingerprint));
  }
  if (executable.target != platform.target())
    return Error("the program was compiled for ", executable.target == Target::CPU ? "cpu" : "cuda",
                 ", but the platform is not of that target");
  MF_TRY(checkCustomKernels(executable, customKernels));
  std::map<DeviceId, int64_t> demand = localDemand(executable, platform);
  MF_TRY(platform.backend().checkCapacity(demand));
  for (const auto &[device, bytes] : demand)
    devices.push_back(device);
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument)
    (roleOf(argument) == Role::Weight ? weightArguments : runArguments).push_back(argument);
  MF_ASSIGN(bindTasks, runtime::findBindTasks(executable));
  for (size_t task = 0; task < bindTasks.size(); ++task)
    pendingTasks.insert(task);
  readByRuns = runtime::findTensorsOfRuns(executable);
  MF_ASSIGN(code, platform.backend().load(executable, customKernels));
  MF_ASSIGN(main, runtime::ProgramRunner::create(platform, executable, *code,
                                                 executable.mainProgram, devices));
  MF_TRY(createTensors());
  return weightArguments.empty() ? runReadyTasks() : Status();
}

Status Executor::State::createTensors() {
  arrays.resize(executable.tensors.size());
  isGiven.resize(executable.tensors.size());
  for (uint32_t index = 0; index < executable.tensors.size(); ++index) {
    const Tensor &tensor = executable.tensors[index];
    const TensorLayout &layout = tensor.layout;
    if (tensor.role == Role::Constant) {
      auto whole = HostTensor::view(layout.type, layout.shape, tensor.data.data());
      MF_ASSIGN(Array array, Array::distribute(platform, whole, layout.sharding));
      MF_TRY(freeze(index, array));
    } else if (tensor.role == Role::Output) {
      MF_ASSIGN(ArrayPool pool, ArrayPool::create(platform, layout, records));
      outputPools.emplace(index, std::move(pool));
    }
  }
  return {};
}

Status Executor::State::freeze(uint32_t tensor, const Array &array) {
  MF_ASSIGN(frozen[tensor], platform.ledger().freeze(array, owner));
  hold(tensor, frozen[tensor]->array);
  return {};
}

Status Executor::State::holdArguments(std::span<const size_t> arguments,
                                      std::span<const Array> values) {
  for (const Array &value : values) {
    Expected<Array> array = ArrayPool::share(value, records);
    if (!array.ok())
      return array.error().at(
          describeArgument(executable, arguments[std::exchange(staged, {}).size()]));
    staged.push_back(std::move(*array));
  }
  for (size_t index = 0; index < arguments.size(); ++index)
    hold(executable.arguments[arguments[index]], std::move(staged[index]));
  staged.clear();
  return {};
}

Status Executor::State::bind(std::span<const size_t> arguments, std::span<const Array> weights) {
  MF_TRY(runtime::checkArguments(executable, platform, arguments, weights, "weight"));
  MF_TRY(holdArguments(arguments, weights));
  std::set<uint32_t> changed;
  for (size_t argument : arguments) {
    changed.insert(executable.arguments[argument]);
    isGiven[executable.arguments[argument]] = true;
  }
  for (size_t task = 0; task < bindTasks.size(); ++task)
    if (std::ranges::any_of(bindTasks[task].weights,
                            [&](uint32_t t) { return changed.contains(t); }))
      pendingTasks.insert(task);
  Status status = runReadyTasks();

  std::set<uint32_t> waiting;
  for (size_t task : pendingTasks)
    waiting.insert(bindTasks[task].weights.begin(), bindTasks[task].weights.end());
  for (size_t argument : weightArguments)
    if (uint32_t tensor = executable.arguments[argument];
        !readByRuns[tensor] && !waiting.contains(tensor))
      arrays[tensor].reset();
  return status;
}

/// Runs the pending tasks whose weights are all at hand.
Status Executor::State::runReadyTasks() {
  std::vector<size_t> ready;
  std::vector<int64_t> positions;
  for (size_t index : pendingTasks) {
    const runtime::BindTask &task = bindTasks[index];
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
  MF_TRY(runBindSteps(std::move(positions)));
  for (size_t index : ready) {
    for (uint32_t tensor : bindTasks[index].prepared)
      MF_TRY(freeze(tensor, *arrays[tensor]));
    pendingTasks.erase(index);
  }
  return {};
}

/// Binding is rare, so its program and its scratch memory last only as long as this call.
Status Executor::State::runBindSteps(std::vector<int64_t> positions) {
  if (positions.empty())
    return {};
  std::ranges::sort(positions);
  MF_ASSIGN(runtime::ProgramRunner binder,
            runtime::ProgramRunner::create(platform, executable, *code, *executable.bindProgram,
                                           devices, &positions));
  for (uint32_t tensor = 0; tensor < arrays.size(); ++tensor)
    if (arrays[tensor])
      binder.setTensor(tensor, *arrays[tensor]);
  return binder.run(nullptr);
}

Status Executor::State::checkBound() const {
  for (size_t argument : weightArguments)
    if (!isGiven[executable.arguments[argument]])
      return Error("weights must be bound before a run, and ",
                   describeArgument(executable, argument), " is not");
  if (pendingTasks.empty())
    return {};
  for (size_t argument : weightArguments)
    if (uint32_t tensor = executable.arguments[argument];
        !arrays[tensor] && std::ranges::count(bindTasks[*pendingTasks.begin()].weights, tensor) > 0)
      return Error(describeArgument(executable, argument),
                   " must be bound again, because binding combines it with a weight that changed");
  return Error("weights must be bound before a run, and the latest binding failed");
}

/// Puts each output in a donated input that the run is done with by then, or in its pool's memory.
Status Executor::State::placeOutputs(std::span<const size_t> donated) {
  spare.clear();
  for (size_t input : donated)
    if (uint32_t tensor = executable.arguments[runArguments[input]];
        !isResult(tensor) && ArrayPool::isReusable(*arrays[tensor]))
      spare.push_back(tensor);
  for (auto &[tensor, pool] : outputPools) {
    auto donor = std::ranges::find_if(spare, [&](uint32_t input) {
      return main->spanOf(input).last < main->spanOf(tensor).first &&
             haveEqualShards(arrays[input]->layout(), executable.tensors[tensor].layout);
    });
    if (donor == spare.end()) {
      MF_ASSIGN(Array output, pool.take());
      hold(tensor, std::move(output));
    } else {
      hold(tensor, pool.adopt(ArrayPool::memoryOf(*arrays[*donor])));
      std::erase(spare, uint32_t{*donor});
    }
  }
  return {};
}

Status Executor::State::run(std::span<const Array> inputs, const RunOptions &options) {
  MF_TRY(checkBound());
  MF_TRY(runtime::checkArguments(executable, platform, runArguments, inputs, "input"));
  for (size_t input : options.donate)
    if (input >= inputs.size())
      return Error("input ", input, " cannot be donated, because the run has ", inputs.size());
  MF_TRY(holdArguments(runArguments, inputs));
  MF_TRY(runtime::checkStateIsExclusive(executable, arrays, extents));
  for (size_t input : options.donate)
    ArrayPool::donate(inputs[input]);
  MF_TRY(placeOutputs(options.donate));
  size_t earlierEvents = options.trace ? options.trace->size() : 0;
  MF_TRY(main->run(options.trace));
  if (options.trace)
    runtime::labelTasks(executable, std::span(*options.trace).subspan(earlierEvents));

  for (size_t input = 0; input < inputs.size(); ++input)
    if (roleOf(runArguments[input]) == Role::State && !inputs[input].isDonated())
      arrays[executable.arguments[runArguments[input]]] = inputs[input];
  for (uint32_t tensor : executable.results) {
    Role role = executable.tensors[tensor].role;
    MF_ASSIGN(Array result, role == Role::Output || role == Role::State
                                ? Expected<Array>(*arrays[tensor])
                                : ArrayPool::share(*arrays[tensor], records));
    staged.push_back(std::move(result));
  }
  return {};
}

Executor::Executor(std::unique_ptr<State> state) : state(std::move(state)) {}

Executor::~Executor() = default;

Expected<std::unique_ptr<Executor>> Executor::load(const Platform &platform, Executable executable,
                                                   CustomKernels customKernels) {
  auto state = std::make_unique<State>(platform, std::move(executable), std::move(customKernels));
  MF_TRY(state->load());
  return std::unique_ptr<Executor>(new Executor(std::move(state)));
}

const Platform &Executor::platform() const { return state->platform; }

const Executable &Executor::executable() const { return state->executable; }

Status Executor::bind(std::span<const Array> weights) {
  std::scoped_lock lock(state->mutex);
  return state->bind(state->weightArguments, weights);
}

Status Executor::bindArguments(const std::map<size_t, Array> &weights) {
  std::vector<size_t> arguments;
  std::vector<Array> values;
  for (const auto &[argument, value] : weights) {
    MF_TRY(argumentLayout(executable(), argument));
    if (state->roleOf(argument) != Role::Weight)
      return Error(describeArgument(executable(), argument), " is no weight, so runs take it");
    arguments.push_back(argument);
    values.push_back(value);
  }
  std::scoped_lock lock(state->mutex);
  return state->bind(arguments, values);
}

Status Executor::bindNamed(const std::map<std::string, Array> &weights) {
  std::map<size_t, Array> numbered;
  for (const auto &[name, value] : weights) {
    MF_ASSIGN(size_t argument, findArgument(executable(), name));
    numbered.emplace(argument, value);
  }
  return bindArguments(numbered);
}

Expected<std::vector<Array>> Executor::run(std::span<const Array> inputs, Trace *trace) {
  return run(inputs, RunOptions{.trace = trace});
}

Expected<std::vector<Array>> Executor::run(std::span<const Array> inputs,
                                           const RunOptions &options) {
  std::vector<Array> results;
  MF_TRY(runInto(inputs, results, options));
  return results;
}

Status Executor::runInto(std::span<const Array> inputs, std::vector<Array> &results,
                         const RunOptions &options) {
  std::scoped_lock lock(state->mutex);
  Status status = state->run(inputs, options);
  if (status.ok())
    results.assign(std::move_iterator(state->staged.begin()),
                   std::move_iterator(state->staged.end()));
  state->staged.clear();
  for (size_t argument : state->runArguments)
    state->arrays[state->executable.arguments[argument]].reset();
  for (const auto &[tensor, pool] : state->outputPools)
    state->arrays[tensor].reset();
  return status;
}

std::map<DeviceId, int64_t> Executor::receivedBytes() const {
  std::scoped_lock lock(state->mutex);
  return state->main->receivedBytes();
}

} // namespace meshfuse
