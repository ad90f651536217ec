#include "meshfuse/Executable/Flatten.h"

#include <algorithm>

namespace meshfuse {
namespace {

/// The number of steps in `program` with calls expanded, or some number above kMaxFlatSteps.
/// Callees come before their callers, so one pass counts them without expanding any.
int64_t expandedSize(const Executable &executable, uint32_t program) {
  std::vector<int64_t> sizes;
  for (const Program &counted : std::span(executable.programs).first(program + 1)) {
    int64_t size = std::ssize(counted.steps);
    for (const Step &step : counted.steps)
      if (const auto *call = std::get_if<CallStep>(&step.action))
        size += sizes[call->program];
    sizes.push_back(std::min(size, kMaxFlatSteps + 1));
  }
  return sizes.back();
}

/// Walks the calls with a stack of its own, since a file may nest them to any depth.
class Flattener {
public:
  /// Without a device, it keeps the steps of any device in the class.
  Flattener(const Executable &executable, size_t deviceClass, std::optional<DeviceId> device)
      : executable(executable), deviceClass(deviceClass), device(device) {}

  Expected<FlatProgram> run(uint32_t index) {
    const Program &program = executable.programs[index];
    if (program.parameterCount != 0)
      return Error("program '", program.name, "' has parameters, so only a call can run it");
    if (expandedSize(executable, index) > kMaxFlatSteps)
      return Error("with its calls expanded, program '", program.name, "' has more than ",
                   kMaxFlatSteps, " steps");

    flat.arenaBytes = program.scratchBytes[deviceClass];
    frames.push_back({&program});
    while (!frames.empty()) {
      Frame &frame = frames.back();
      if (frame.next == frame.program->steps.size()) {
        frames.pop_back();
        continue;
      }
      current = &frame.program->steps[frame.next++];
      std::visit([this](const auto &action) { expand(action); }, current->action);
      ++position;
    }
    return std::move(flat);
  }

private:
  struct Frame {
    const Program *program = nullptr;
    std::vector<MemoryRange> arguments;
    MemoryRange scratch;
    size_t next = 0;
    /// For each communication in flight: its start's index in the program, and in `flat`.
    std::vector<std::pair<size_t, size_t>> started;
  };

  MemoryRange resolve(BufferId id) const {
    const Frame &frame = frames.back();
    const Buffer &buffer = frame.program->buffers[id];
    int64_t bytes = buffer.bytes[deviceClass];
    if (buffer.space == Buffer::Space::Tensor)
      return {static_cast<int32_t>(buffer.index), 0, bytes};
    if (buffer.space == Buffer::Space::Parameter)
      return {frame.arguments[buffer.index].tensor, frame.arguments[buffer.index].offset, bytes};
    return {frame.scratch.tensor, frame.scratch.offset + buffer.offsets[deviceClass], bytes};
  }

  std::vector<MemoryRange> resolve(std::span<const BufferId> first,
                                   std::span<const BufferId> second = {}) const {
    std::vector<MemoryRange> ranges;
    ranges.reserve(first.size() + second.size());
    for (std::span<const BufferId> ids : {first, second})
      for (BufferId id : ids)
        ranges.push_back(resolve(id));
    return ranges;
  }

  bool isOn(const TensorLayout &layout) const {
    return !device || layout.sharding.mesh.positionOf(*device);
  }

  void emit(decltype(FlatStep::action) action) {
    flat.steps.push_back({current, position, std::move(action)});
  }

  void expand(const ComputeStep &step) {
    const ComputeStep::Variant &variant = step.variants[deviceClass];
    if (variant.kernel < 0)
      return;
    FlatCompute compute{static_cast<uint32_t>(variant.kernel), resolve(step.inputs, step.outputs),
                        step.inputs.size()};
    if (device) {
      for (const Origin &origin : variant.origins) {
        int64_t place = origin.mesh.positionOf(*device).value_or(0);
        compute.origins.push_back(origin.split.interval(origin.size, origin.mesh, place).begin);
      }
    }
    emit(std::move(compute));
  }

  void expand(const CustomStep &step) {
    if (isOn(step.layouts.front()))
      emit(FlatCustom{&step, resolve(step.inputs, step.outputs)});
  }

  void expand(const StartStep &step) {
    FlatStart start;
    for (uint32_t index = 0; index < step.items.size(); ++index) {
      const StartStep::Item &item = step.items[index];
      const Exchange &exchange = executable.exchanges[item.exchange];
      if (isOn(exchange.source) || isOn(exchange.target))
        start.items.push_back({index, item.exchange, resolve(item.source), resolve(item.target)});
    }
    if (start.items.empty())
      return;
    frames.back().started.emplace_back(frames.back().next - 1, flat.steps.size());
    emit(std::move(start));
  }

  void expand(const WaitStep &step) {
    auto &started = frames.back().started;
    auto found = std::ranges::find(started, step.start, &std::pair<size_t, size_t>::first);
    if (found == started.end())
      return;
    std::get<FlatStart>(flat.steps[found->second].action).wait = flat.steps.size();
    emit(FlatWait{found->second});
    started.erase(found);
  }

  void expand(const CallStep &step) {
    frames.push_back(
        {&executable.programs[step.program], resolve(step.arguments), resolve(step.scratch)});
  }

  const Executable &executable;
  size_t deviceClass;
  std::optional<DeviceId> device;

  std::vector<Frame> frames;
  const Step *current = nullptr;
  int64_t position = 0;
  FlatProgram flat;
};

} // namespace

std::optional<size_t> classOf(const Executable &executable, DeviceId device) {
  for (size_t index = 0; index < executable.classes.size(); ++index)
    if (std::ranges::binary_search(executable.classes[index], device))
      return index;
  return std::nullopt;
}

Expected<FlatProgram> flatten(const Executable &executable, uint32_t program, DeviceId device) {
  std::optional<size_t> deviceClass = classOf(executable, device);
  if (!deviceClass)
    return Error("the executable does not use device ", device);
  return Flattener(executable, *deviceClass, device).run(program);
}

Expected<FlatProgram> flattenClass(const Executable &executable, uint32_t program,
                                   size_t deviceClass) {
  return Flattener(executable, deviceClass, std::nullopt).run(program);
}

} // namespace meshfuse
