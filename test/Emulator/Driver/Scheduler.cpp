#include "Driver/Scheduler.h"

#include <algorithm>
#include <cuda.h>
#include <set>
#include <utility>

namespace meshfuse::emulator {

bool allDone(const Tasks &tasks) {
  return std::ranges::all_of(tasks, [](const auto &task) { return task->done; });
}

std::shared_ptr<Task> Scheduler::add(Work work, const Tasks &predecessors) {
  auto task = std::make_shared<Task>(Task{std::move(work), ++issued});
  task->work.graphToken.reset();
  task->urgency = settings.seed == 0 ? task->sequence : random();
  for (const std::shared_ptr<Task> &predecessor : predecessors) {
    if (!predecessor->done) {
      predecessor->successors.push_back(task);
      task->predecessors.push_back(predecessor);
    }
  }
  task->unfinishedPredecessors = task->predecessors.size();
  std::ranges::sort(task->predecessors, std::greater(), &Task::urgency);
  pending.push_back(task);
  planned = false;
  noteActivity();
  return task;
}

/// Numbers the tasks in the order in which a depth-first search from the most urgent leaves them.
void Scheduler::plan() {
  std::erase_if(pending, [](const auto &task) { return task->done; });
  std::ranges::sort(pending, std::greater(), &Task::urgency);
  uint64_t earlierTurns = turns;
  std::vector<std::pair<Task *, size_t>> path;
  auto visit = [&](Task &task) {
    if (!task.done && task.turn <= earlierTurns)
      path.emplace_back(&task, 0);
  };
  ready.clear();
  for (const std::shared_ptr<Task> &root : pending) {
    for (visit(*root); !path.empty();) {
      auto &[task, visited] = path.back();
      if (visited < task->predecessors.size()) {
        visit(*task->predecessors[visited++]);
      } else {
        task->turn = ++turns;
        path.pop_back();
      }
    }
    if (root->unfinishedPredecessors == 0)
      ready.emplace(root->turn, root);
  }
  planned = true;
}

void Scheduler::finish(Task &task) {
  task.done = true;
  task.work.attempt = nullptr;
  task.predecessors.clear();
  for (const std::shared_ptr<Task> &successor : std::exchange(task.successors, {}))
    if (--successor->unfinishedPredecessors == 0)
      ready.emplace(successor->turn, successor);
}

bool Scheduler::advance() {
  if (!planned)
    plan();
  for (auto entry = ready.begin(); entry != ready.end() && stickyCode == 0; ++entry) {
    std::shared_ptr<Task> task = entry->second;
    const Step &step = task->lastStep = task->work.attempt(task->sequence);
    if (!step.verdict.ok()) {
      stickyCode = step.verdict.report(concat("GPU ", task->work.gpu, ", ", task->work.name));
    } else if (step.awaits.empty()) {
      ready.erase(entry);
      finish(*task);
    } else if (!step.advanced) {
      continue;
    }
    noteActivity();
    return true;
  }
  return false;
}

double Scheduler::idleSeconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - lastActivity).count();
}

/// A GPU runs one communication at a time, so no later call can free GPUs that are blocked and
/// wait only for each other.
bool Scheduler::waitInCycle() const {
  std::set<int> stuck;
  for (const auto &[turn, task] : ready)
    stuck.insert(task->work.gpu);
  auto isStuck = [&](int gpu) { return stuck.contains(gpu); };
  for (size_t before = 0; before != stuck.size();) {
    before = stuck.size();
    for (const auto &[turn, task] : ready)
      if (!std::ranges::all_of(task->lastStep.awaitedGpus, isStuck))
        stuck.erase(task->work.gpu);
  }
  return !stuck.empty();
}

void Scheduler::checkForDeadlock() {
  bool cycle = waitInCycle();
  if (stickyCode != 0 || (!cycle && !stalled()))
    return;
  std::string message = cycle ? "the GPUs wait for each other"
                              : concat("nothing has moved for ", settings.stallSeconds, " seconds");
  for (const auto &[turn, task] : ready)
    message += concat("; GPU ", task->work.gpu, " waits in ", task->lastStep.awaits);
  stickyCode = Verdict{CUDA_ERROR_LAUNCH_TIMEOUT, message}.report("deadlock");
}

} // namespace meshfuse::emulator
