// All the work in flight on all the GPUs, as one graph of tasks. Nothing runs until the host waits
// for something, and then in an unkind order: the most urgent task first, after nothing but what it
// depends on. Under seed 0 the newest task is the most urgent, which is the opposite of what a
// missing wait hopes for. Under the other seeds urgency is random.

#ifndef MESHFUSE_TEST_EMULATOR_DRIVER_SCHEDULER_H
#define MESHFUSE_TEST_EMULATOR_DRIVER_SCHEDULER_H

#include "Driver/Settings.h"
#include "Verdict.h"

#include <chrono>
#include <functional>
#include <map>
#include <random>
#include <vector>

namespace meshfuse::emulator {

/// How an attempt to run a task went.
struct Step {
  /// A failure here is sticky.
  Verdict verdict;
  /// What the task still waits for. Empty once it is done.
  std::string awaits;
  /// The GPUs that must act for it to finish. -1 stands for another process.
  std::vector<int> awaitedGpus;
  /// Whether it got further, though not to its end.
  bool advanced = false;
};

struct Work {
  std::string name;
  int gpu = 0;
  /// Attempted until it is done, and told the task's place in the order of issue. A graph launches
  /// a fresh copy each time.
  std::function<Step(uint64_t sequence)> attempt;
  /// Held by a graph that captures the work.
  std::shared_ptr<void> graphToken;
};

struct Task {
  Work work;
  uint64_t sequence = 0;
  uint64_t urgency = 0;
  /// Its place in the planned order.
  uint64_t turn = 0;
  unsigned unfinishedPredecessors = 0;
  /// The most urgent comes first.
  std::vector<std::shared_ptr<Task>> predecessors;
  std::vector<std::shared_ptr<Task>> successors;
  bool done = false;
  /// Whether the host has asked if it is done.
  bool queried = false;
  Step lastStep;
};

using Tasks = std::vector<std::shared_ptr<Task>>;
bool allDone(const Tasks &tasks);

class Scheduler {
public:
  explicit Scheduler(const Settings &settings) : settings(settings), random(settings.seed) {}

  std::shared_ptr<Task> add(Work work, const Tasks &predecessors);
  /// Runs a step of one task. False if none can move.
  bool advance();
  /// To call when `advance` fails: records a deadlock if the tasks wait for each other, or if
  /// nothing has happened for too long.
  void checkForDeadlock();

  void noteActivity() { lastActivity = std::chrono::steady_clock::now(); }
  double idleSeconds() const;
  bool stalled() const { return idleSeconds() > settings.stallSeconds; }
  /// The first failure of a task, which every later call in the process gives, as on hardware.
  Verdict sticky() const { return {stickyCode}; }

private:
  void plan();
  void finish(Task &task);
  bool waitInCycle() const;

  const Settings &settings;
  std::mt19937_64 random;
  /// Holds every task that is not done.
  Tasks pending;
  /// By turn. Valid while no task has been added since `plan`.
  std::map<uint64_t, std::shared_ptr<Task>> ready;
  bool planned = true;
  uint64_t turns = 0;
  uint64_t issued = 0;
  int stickyCode = 0;
  std::chrono::steady_clock::time_point lastActivity;
};

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_DRIVER_SCHEDULER_H
