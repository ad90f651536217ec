// The threads that issue work to GPUs, one for each, and how they wait for the GPUs and each other.
//
// One thread for several GPUs would be slower, and could deadlock: a launch may block until a
// collective that is already running meets its peers.

#ifndef MESHFUSE_LIB_RUNTIME_CUDA_ISSUERS_H
#define MESHFUSE_LIB_RUNTIME_CUDA_ISSUERS_H

#include "meshfuse/Support/Error.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace meshfuse::runtime::cuda {

class Issuers {
public:
  using Task = std::function<Status(size_t)>;

  /// The caller of `run` is the first of the `count` issuers, so one GPU needs no thread.
  Issuers(size_t count, std::chrono::duration<double> timeout);
  ~Issuers();

  /// Calls `task` on every issuer with its index. Returns when all have, with the earliest failure.
  Status run(const Task &task);

  /// For a task: asks `isReady` until it says yes or fails, until the timeout passes, or until
  /// another issuer's task fails. `awaited` completes "timed out waiting for".
  Status await(std::string_view awaited, const std::function<Expected<bool>()> &isReady) const;

private:
  void serve(size_t index);
  void perform(const Task &task, size_t index);

  /// A process may hold none of the devices.
  bool isEmpty;
  const std::chrono::duration<double> timeout;
  std::mutex mutex;
  std::condition_variable changed;
  /// Null tells the threads to end.
  const Task *current = nullptr;
  uint64_t generation = 0;
  size_t unfinished = 0;
  Status outcome;
  std::atomic<bool> failed = false;
  std::vector<std::thread> threads;
};

/// Lets one run at a time use a backend's GPUs. NCCL deadlocks if two communicators' kernels reach
/// two GPUs in different orders, or if a free synchronises a GPU between its peers' launches.
class Turns {
public:
  void lock();
  void unlock();
  /// Does `chore` now, or when the current turn ends. It never waits for a run, so a custom kernel
  /// may get here.
  void whenIdle(std::function<void()> chore);

private:
  std::mutex mutex;
  std::condition_variable ended;
  bool taken = false;
  std::vector<std::function<void()>> chores;
};

} // namespace meshfuse::runtime::cuda

#endif // MESHFUSE_LIB_RUNTIME_CUDA_ISSUERS_H
