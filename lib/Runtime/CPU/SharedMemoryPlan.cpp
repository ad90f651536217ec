#include "CPU/SharedMemoryPlan.h"

#include <algorithm>

namespace meshfuse::runtime::cpu {
namespace {

/// Loans of memory that nothing overwrites would pile up, and make planning quadratic. One that is
/// this many communications old was returned long ago, so checking it costs nothing.
constexpr size_t kMaxOpenLoans = 64;

/// A wait's device has reduced its range of a two-round all-reduce.
Mark halfway(const FlatStep &step) { return 2 * step.position + 1; }
Mark past(const FlatStep &step) { return 2 * step.position + 2; }

void sortUnique(std::vector<size_t> &devices) {
  std::ranges::sort(devices);
  devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
}

/// Memory that other devices may still read after its owner has passed a wait.
struct Loan {
  std::vector<MemoryRange> ranges;
  Condition returned;

  bool overlaps(std::span<const MemoryRange> others) const {
    return std::ranges::find_first_of(ranges, others, &MemoryRange::overlaps) != ranges.end();
  }
};

std::vector<MemoryRange> writtenBy(const FlatProgram &program, const FlatStep &step) {
  if (const auto *compute = std::get_if<FlatCompute>(&step.action))
    return {compute->buffers.begin() + static_cast<ptrdiff_t>(compute->inputCount),
            compute->buffers.end()};
  if (const auto *custom = std::get_if<FlatCustom>(&step.action))
    return {custom->buffers.begin() + std::ssize(custom->custom->inputs), custom->buffers.end()};
  std::vector<MemoryRange> targets;
  if (const auto *wait = std::get_if<FlatWait>(&step.action))
    for (const FlatStart::Item &item : std::get<FlatStart>(program.steps[wait->start].action).items)
      targets.push_back(item.target);
  return targets;
}

class Planner {
public:
  Planner(const Executable &executable, std::span<const DeviceProgram> devices)
      : executable(executable), devices(devices), plans(devices.size()), loans(devices.size()) {}

  std::vector<DevicePlan> run() {
    for (size_t device = 0; device < devices.size(); ++device)
      planCommunications(device);
    for (size_t device = 0; device < devices.size(); ++device)
      recallLoans(device);
    return std::move(plans);
  }

private:
  const std::vector<FlatStep> &stepsOf(size_t device) const {
    return devices[device].program.steps;
  }

  void planCommunications(size_t device) {
    const std::vector<FlatStep> &steps = stepsOf(device);
    plans[device].steps.resize(steps.size());
    for (size_t index = 0; index < steps.size(); ++index)
      if (const auto *start = std::get_if<FlatStart>(&steps[index].action)) {
        plans[device].steps[index] = {{.passed = past(steps[index])}};
        plans[device].steps[start->wait] = planWait(device, steps[index], steps[start->wait]);
      }
  }

  std::vector<Phase> planWait(size_t device, const FlatStep &start, const FlatStep &wait) {
    std::vector<Phase> phases(Pull::kStages);
    auto phaseOf = [&](Pull::Stage stage) -> Phase & { return phases[static_cast<size_t>(stage)]; };
    phaseOf(Pull::Stage::FromSources) = {{{}, past(start), start.step}, {}, halfway(wait)};
    phaseOf(Pull::Stage::FromTargets) = {{{}, halfway(wait), start.step}};
    for (const FlatStart::Item &item : std::get<FlatStart>(start.action).items)
      for (const Pull &pull : pullsOf(device, item.exchange))
        addMove(device, start, item, pull, phaseOf(pull.stage));
    for (Phase &phase : phases)
      sortUnique(phase.condition.devices);
    std::erase_if(phases, [](const Phase &phase) { return phase.moves.empty(); });
    if (!phases.empty())
      phases.back().passed = past(wait);
    return phases;
  }

  const std::vector<Pull> &pullsOf(size_t device, uint32_t exchange) {
    auto [entry, isNew] = plans[device].pulls.try_emplace(exchange);
    if (isNew)
      entry->second = planPulls(executable.exchanges[exchange], devices[device].device);
    return entry->second;
  }

  void addMove(size_t device, const FlatStep &start, const FlatStart::Item &item, const Pull &pull,
               Phase &phase) {
    Move move{&pull, executable.exchanges[item.exchange].source.sharding.partialKind, item.target};
    for (DeviceId id : pull.senders) {
      size_t sender =
          std::ranges::lower_bound(devices, id, {}, &DeviceProgram::device) - devices.begin();
      const auto &theirStart = std::get<FlatStart>(
          std::ranges::lower_bound(stepsOf(sender), start.position, {}, &FlatStep::position)
              ->action);
      const FlatStart::Item &theirs =
          *std::ranges::find(theirStart.items, item.index, &FlatStart::Item::index);
      MemoryRange range = pull.stage == Pull::Stage::FromTargets ? theirs.target : theirs.source;
      move.sources.push_back({sender, range});
      if (sender == device)
        continue;
      phase.condition.devices.push_back(sender);
      Loan &loan = loans[sender][theirStart.wait];
      loan.returned.devices.push_back(device);
      loan.returned.mark = past(stepsOf(sender)[theirStart.wait]);
      loan.returned.step = start.step;
      if (std::ranges::count(loan.ranges, range) == 0)
        loan.ranges.push_back(range);
    }
    phase.moves.push_back(std::move(move));
  }

  /// Makes each step wait for the readers of what it overwrites. The end of a run waits for all.
  void recallLoans(size_t device) {
    const FlatProgram &program = devices[device].program;
    std::vector<Loan> open;
    for (size_t index = 0; index < program.steps.size(); ++index) {
      std::vector<MemoryRange> written = writtenBy(program, program.steps[index]);
      std::vector<Phase> &phases = plans[device].steps[index];
      for (size_t age = 0; age < open.size();) {
        auto loan = open.end() - 1 - static_cast<ptrdiff_t>(age);
        if (age < kMaxOpenLoans && !loan->overlaps(written)) {
          ++age;
          continue;
        }
        sortUnique(loan->returned.devices);
        phases.insert(phases.begin(), {std::move(loan->returned)});
        open.erase(loan);
      }
      if (auto lent = loans[device].find(index); lent != loans[device].end())
        open.push_back(std::move(lent->second));
    }
  }

  const Executable &executable;
  std::span<const DeviceProgram> devices;
  std::vector<DevicePlan> plans;
  /// By device, then by the index of the wait.
  std::vector<std::map<size_t, Loan>> loans;
};

} // namespace

std::vector<DevicePlan> planSharedMemory(const Executable &executable,
                                         std::span<const DeviceProgram> devices) {
  return Planner(executable, devices).run();
}

} // namespace meshfuse::runtime::cpu
