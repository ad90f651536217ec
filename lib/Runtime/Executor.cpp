// The part of running that is the same on every target: which array holds each tensor of a run.

#include "meshfuse/Runtime/Executor.h"

#include "ArgumentChecks.h"
#include "ArrayPool.h"
#include "Binder.h"
#include "LoadChecks.h"
#include "ProgramRunner.h"
#include "Tasks.h"
#include "meshfuse/Runtime/Arguments.h"

#include <algorithm>
#include <mutex>

namespace meshfuse {
namespace {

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

  std::vector<DeviceId> devices;
  /// The numbers of the arguments that `run` takes.
  std::vector<size_t> runArguments;

  /// Guards all that follows.
  std::mutex mutex;
  /// By tensor. Between runs it holds only constants, and what binding left. The caller's arrays
  /// are held through `Array::share`, so no donation can take their memory away.
  std::vector<std::optional<Array>> arrays;
  std::map<uint32_t, ArrayPool> outputPools;
  std::unique_ptr<runtime::LoadedCode> code;
  std::optional<runtime::Binder> binder;
  std::optional<runtime::ProgramRunner> main;
  /// What a run works in, kept so that the next allocates nothing.
  ArrayPool::Records records;
  std::vector<Array> staged;
  std::vector<uint32_t> spare;
  std::vector<runtime::Extent> extents;

  Status load();
  Status bind(std::span<const size_t> arguments, std::span<const Array> weights);
  Status holdArguments(std::span<const size_t> arguments, std::span<const Array> values);
  Status placeOutputs(std::span<const size_t> donated);
  /// Leaves the results in `staged`.
  Status run(std::span<const Array> inputs, const RunOptions &options);

  Role roleOf(size_t argument) const {
    return executable.tensors[executable.arguments[argument]].role;
  }

  void hold(uint32_t tensor, Array array) {
    main->setTensor(tensor, array);
    arrays[tensor] = std::move(array);
  }
};

Status Executor::State::load() {
  MF_TRY(runtime::checkLoadable(executable, platform, customKernels));
  devices = runtime::listLocalDevices(executable, platform);
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument)
    if (roleOf(argument) != Role::Weight)
      runArguments.push_back(argument);
  MF_ASSIGN(code, platform.backend().load(executable, customKernels));
  MF_ASSIGN(main, runtime::ProgramRunner::create(platform, executable, *code,
                                                 executable.mainProgram, devices));
  for (uint32_t index = 0; index < executable.tensors.size(); ++index)
    if (const Tensor &tensor = executable.tensors[index]; tensor.role == Role::Output) {
      MF_ASSIGN(ArrayPool pool, ArrayPool::create(platform, tensor.layout, records));
      outputPools.emplace(index, std::move(pool));
    }
  arrays.resize(executable.tensors.size());
  MF_TRY(binder.emplace(platform, executable, *code, devices, arrays).load());
  main->setTensors(arrays);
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
  Status status = binder->bind(arguments);
  main->setTensors(arrays);
  return status;
}

/// Puts each output in a donated input that the run is done with by then, or in its pool's memory.
Status Executor::State::placeOutputs(std::span<const size_t> donated) {
  spare.clear();
  for (size_t input : donated)
    if (uint32_t tensor = executable.arguments[runArguments[input]];
        executable.tensors[tensor].role == Role::Input && ArrayPool::isReusable(*arrays[tensor]))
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
  MF_TRY(binder->checkBound());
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
  for (uint32_t tensor : executable.results)
    staged.push_back(*arrays[tensor]);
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
  return state->bind(state->binder->weightArguments(), weights);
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
