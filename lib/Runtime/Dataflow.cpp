#include "Dataflow.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace meshfuse::runtime {
namespace {

struct Access {
  MemoryRange range;
  bool writes = false;
  /// For the target of an exchange that may fill only a part of it.
  bool keepsRest = false;
};

/// Reads come first. Without `executable`, no access keeps the rest.
std::vector<Access> listAccesses(const FlatStep &step, const Executable *executable = nullptr) {
  std::vector<Access> accesses;
  auto add = [&](std::span<const MemoryRange> buffers, size_t inputCount) {
    for (const MemoryRange &range : buffers)
      accesses.push_back({range, accesses.size() >= inputCount});
  };
  if (const auto *compute = std::get_if<FlatCompute>(&step.action))
    add(compute->buffers, compute->inputCount);
  if (const auto *custom = std::get_if<FlatCustom>(&step.action))
    add(custom->buffers, custom->custom->inputs.size());
  if (const auto *start = std::get_if<FlatStart>(&step.action)) {
    for (const FlatStart::Item &item : start->items)
      accesses.push_back({item.source});
    for (const FlatStart::Item &item : start->items)
      accesses.push_back(
          {item.target, true, executable && !executable->exchanges[item.exchange].offset.empty()});
  }
  return accesses;
}

/// Disjoint sets of tensors and steps. A step's node follows those of the tensors.
class Connections {
public:
  explicit Connections(const Executable &executable)
      : executable(executable), parents(executable.tensors.size()) {
    std::iota(parents.begin(), parents.end(), 0);
  }

  /// Joins each step to the tensors that it touches, and to the steps whose scratch it reads.
  void add(const FlatProgram &program) {
    // The values in scratch, and the steps that wrote them.
    std::vector<std::pair<MemoryRange, size_t>> values;
    for (const FlatStep &step : program.steps) {
      for (const Access &access : listAccesses(step, &executable)) {
        const MemoryRange &range = access.range;
        size_t node = nodeOf(step.position);
        if (!range.inArena()) {
          if (executable.tensors[range.tensor].role != Role::Constant)
            join(node, range.tensor);
          continue;
        }
        for (const auto &[held, writer] : values)
          if (held.overlaps(range) && (!access.writes || (access.keepsRest && held == range)))
            join(node, writer);
        if (access.writes) {
          std::erase_if(values, [&](const auto &value) { return value.first.overlaps(range); });
          values.emplace_back(range, node);
        }
      }
    }
  }

  std::vector<BindTask> listTasks() {
    std::map<size_t, BindTask> bySet;
    for (uint32_t tensor = 0; tensor < executable.tensors.size(); ++tensor) {
      if (executable.tensors[tensor].role == Role::Weight)
        bySet[find(tensor)].weights.push_back(tensor);
      if (executable.tensors[tensor].role == Role::Prepared)
        bySet[find(tensor)].prepared.push_back(tensor);
    }
    for (auto [position, node] : steps)
      bySet[find(node)].positions.push_back(position);
    std::vector<BindTask> tasks;
    for (auto &[set, task] : bySet)
      if (!task.prepared.empty() || !task.positions.empty())
        tasks.push_back(std::move(task));
    return tasks;
  }

private:
  size_t nodeOf(int64_t position) {
    auto [entry, isNew] = steps.try_emplace(position, parents.size());
    if (isNew)
      parents.push_back(entry->second);
    return entry->second;
  }

  size_t find(size_t node) {
    while (parents[node] != node)
      node = parents[node] = parents[parents[node]];
    return node;
  }

  void join(size_t a, size_t b) { parents[find(a)] = find(b); }

  const Executable &executable;
  std::vector<size_t> parents;
  std::map<int64_t, size_t> steps;
};

} // namespace

void addSpans(const FlatProgram &program, std::span<Span> spans) {
  for (const FlatStep &step : program.steps) {
    const auto *compute = std::get_if<ComputeStep>(&step.step->action);
    bool isLent =
        std::holds_alternative<FlatStart>(step.action) ||
        (compute && compute->transit && compute->transit->buffer == compute->inputs.size());
    int64_t end = isLent ? INT64_MAX : step.position;
    for (const Access &access : listAccesses(step))
      if (!access.range.inArena()) {
        Span &span = spans[access.range.tensor];
        span = {std::min(span.first, step.position), std::max(span.last, end)};
      }
  }
}

std::vector<bool> findTensorsOfRuns(const Executable &executable) {
  std::vector<Span> spans(executable.tensors.size());
  // The verifier has flattened the same program.
  for (size_t index = 0; index < executable.classes.size(); ++index)
    addSpans(*flattenClass(executable, executable.mainProgram, index), spans);
  std::vector<bool> found;
  std::ranges::transform(spans, std::back_inserter(found), &Span::isUsed);
  return found;
}

Expected<std::vector<BindTask>> findBindTasks(const Executable &executable) {
  Connections connections(executable);
  for (size_t index = 0; executable.bindProgram && index < executable.classes.size(); ++index) {
    MF_ASSIGN(FlatProgram program, flattenClass(executable, *executable.bindProgram, index));
    connections.add(program);
  }
  return connections.listTasks();
}

void keepSteps(FlatProgram &program, std::span<const int64_t> positions) {
  std::vector<FlatStep> kept;
  // From the old index of each start that is kept to its new one.
  std::map<size_t, size_t> starts;
  for (size_t index = 0; index < program.steps.size(); ++index) {
    FlatStep &step = program.steps[index];
    auto *wait = std::get_if<FlatWait>(&step.action);
    if (wait ? !starts.contains(wait->start)
             : !std::ranges::binary_search(positions, step.position))
      continue;
    if (std::holds_alternative<FlatStart>(step.action))
      starts[index] = kept.size();
    if (wait) {
      wait->start = starts[wait->start];
      std::get<FlatStart>(kept[wait->start].action).wait = kept.size();
    }
    kept.push_back(std::move(step));
  }
  program.steps = std::move(kept);
}

} // namespace meshfuse::runtime
