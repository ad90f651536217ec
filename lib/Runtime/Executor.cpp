// The part of running that is the same on every target: checks, and who owns each tensor.

#include "meshfuse/Runtime/Executor.h"

#include "ArgumentChecks.h"
#include "ArrayPool.h"
#include "Hash.h"
#include "ProgramRunner.h"
#include "meshfuse/Executable/Verifier.h"
#include "meshfuse/Runtime/Arguments.h"
#include "meshfuse/Runtime/MpiGroup.h"

#include <algorithm>
#include <mutex>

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
      for (const Tensor &tensor : executable.tensors) {
        bool isPerRun = tensor.role == Role::Input || tensor.role == Role::Output;
        int64_t &total = isPerRun ? perRun : bound;
        total = std::min(kCeiling, total + tensor.layout.bytesOn(device));
      }
      demand[device] =
          bound + std::max(perRun, executable.bindProgram ? scratch(*executable.bindProgram) : 0);
    }
  }
  return demand;
}

} // namespace

struct Executor::State {
  Platform platform;
  Executable executable;
  CustomKernels customKernels;

  std::vector<DeviceId> devices;
  /// Which of the executable's arguments `bind` takes, and which `run` takes.
  std::vector<size_t> weightArguments;
  std::vector<size_t> runArguments;

  /// Guards all that follows.
  std::mutex mutex;
  bool isBound = false;
  /// By tensor. Between runs it holds only constants, and what binding left.
  std::vector<std::optional<Array>> arrays;
  std::map<uint32_t, ArrayPool> outputPools;
  std::unique_ptr<runtime::LoadedCode> code;
  std::optional<runtime::ProgramRunner> main;

  Status load();
  Status createTensors();
  Status bind(std::span<const Array> weights);
  Status runBindProgram();
  Expected<std::vector<Array>> run(std::span<const Array> inputs, Trace *trace);

  Expected<runtime::ProgramRunner> prepare(uint32_t program) {
    return runtime::ProgramRunner::create(platform, executable, *code, program, devices);
  }

  void hold(uint32_t tensor, Array array) {
    main->setTensor(tensor, array);
    arrays[tensor] = std::move(array);
  }

  void holdArguments(std::span<const size_t> arguments, std::span<const Array> values) {
    for (size_t index = 0; index < arguments.size(); ++index)
      hold(executable.arguments[arguments[index]], values[index]);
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
  for (size_t argument = 0; argument < executable.arguments.size(); ++argument) {
    bool isWeight = executable.tensors[executable.arguments[argument]].role == Role::Weight;
    (isWeight ? weightArguments : runArguments).push_back(argument);
  }
  MF_ASSIGN(code, platform.backend().load(executable, customKernels));
  MF_ASSIGN(main, prepare(executable.mainProgram));
  MF_TRY(createTensors());
  return weightArguments.empty() ? bind({}) : Status();
}

Status Executor::State::createTensors() {
  arrays.resize(executable.tensors.size());
  for (uint32_t index = 0; index < executable.tensors.size(); ++index) {
    const Tensor &tensor = executable.tensors[index];
    const TensorLayout &layout = tensor.layout;
    if (tensor.role == Role::Constant) {
      auto whole = HostTensor::view(layout.type, layout.shape, tensor.data.data());
      MF_ASSIGN(Array array, Array::distribute(platform, whole, layout.sharding));
      hold(index, std::move(array));
    } else if (tensor.role == Role::Prepared) {
      MF_ASSIGN(Array array, Array::allocate(platform, layout));
      hold(index, std::move(array));
    } else if (tensor.role == Role::Output) {
      outputPools.try_emplace(index, platform, layout);
    }
  }
  return {};
}

/// Binding is rare, so its program and its scratch memory last only as long as this call.
Status Executor::State::runBindProgram() {
  if (!executable.bindProgram)
    return {};
  MF_ASSIGN(runtime::ProgramRunner binder, prepare(*executable.bindProgram));
  for (uint32_t tensor = 0; tensor < arrays.size(); ++tensor)
    if (arrays[tensor])
      binder.setTensor(tensor, *arrays[tensor]);
  return binder.run(nullptr);
}

Status Executor::State::bind(std::span<const Array> weights) {
  MF_TRY(runtime::checkArguments(executable, platform, weightArguments, weights, "weight"));
  holdArguments(weightArguments, weights);
  Status status = runBindProgram();
  isBound = status.ok();
  for (size_t argument : weightArguments) {
    uint32_t tensor = executable.arguments[argument];
    if (!main->uses(tensor) && std::ranges::count(executable.results, tensor) == 0)
      arrays[tensor].reset();
  }
  return status;
}

Expected<std::vector<Array>> Executor::State::run(std::span<const Array> inputs, Trace *trace) {
  if (!isBound)
    return Error("weights must be bound before a run, and ",
                 describeArgument(executable, weightArguments[0]), " is not");
  MF_TRY(runtime::checkArguments(executable, platform, runArguments, inputs, "input"));
  holdArguments(runArguments, inputs);
  MF_TRY(runtime::checkStateIsExclusive(executable, arrays));
  for (auto &[tensor, pool] : outputPools) {
    MF_ASSIGN(Array output, pool.take());
    hold(tensor, std::move(output));
  }
  MF_TRY(main->run(trace));
  std::vector<Array> results;
  results.reserve(executable.results.size());
  for (uint32_t tensor : executable.results)
    results.push_back(*arrays[tensor]);
  return results;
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
  return state->bind(weights);
}

Expected<std::vector<Array>> Executor::run(std::span<const Array> inputs, Trace *trace) {
  std::scoped_lock lock(state->mutex);
  Expected<std::vector<Array>> results = state->run(inputs, trace);
  for (size_t argument : state->runArguments)
    state->arrays[state->executable.arguments[argument]].reset();
  for (const auto &[tensor, pool] : state->outputPools)
    state->arrays[tensor].reset();
  return results;
}

std::map<DeviceId, int64_t> Executor::receivedBytes() const {
  std::scoped_lock lock(state->mutex);
  return state->main->receivedBytes();
}

} // namespace meshfuse
