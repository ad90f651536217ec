// The threads that issue work to GPUs, and how they wait for the GPUs and each other.

#include "CUDA/Issuers.h"

namespace meshfuse::runtime::cuda {

using namespace std::chrono_literals;

Issuers::Issuers(size_t count, std::chrono::duration<double> timeout)
    : isEmpty(count == 0), timeout(timeout) {
  for (size_t index = 1; index < count; ++index)
    threads.emplace_back([this, index] { serve(index); });
}

Issuers::~Issuers() {
  {
    std::lock_guard lock(mutex);
    current = nullptr;
    ++generation;
  }
  changed.notify_all();
  for (std::thread &thread : threads)
    thread.join();
}

Status Issuers::run(const Task &task) {
  if (isEmpty)
    return {};
  std::unique_lock lock(mutex);
  current = &task;
  ++generation;
  unfinished = threads.size() + 1;
  outcome = {};
  failed = false;
  lock.unlock();
  changed.notify_all();

  perform(task, 0);
  lock.lock();
  changed.wait(lock, [&] { return unfinished == 0; });
  return outcome;
}

void Issuers::serve(size_t index) {
  for (uint64_t served = 0;; ++served) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return generation > served; });
    const Task *task = current;
    lock.unlock();
    if (!task)
      return;
    perform(*task, index);
  }
}

void Issuers::perform(const Task &task, size_t index) {
  Status status = task(index);
  std::lock_guard lock(mutex);
  if (!status.ok() && !failed.exchange(true))
    outcome = std::move(status);
  if (--unfinished == 0)
    changed.notify_all();
}

Status Issuers::await(std::string_view awaited,
                      const std::function<Expected<bool>()> &isReady) const {
  auto start = std::chrono::steady_clock::now();
  while (true) {
    MF_ASSIGN(bool ready, isReady());
    if (ready)
      return {};
    if (failed)
      return Error("another GPU failed");
    std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout)
      return Error("timed out after ", timeout.count(), " s waiting for ", awaited);
    // The shortest sleep lasts some 50 us. Sleeps this short add about 1% to a wait.
    if (waited < 5ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min<std::chrono::duration<double>>(waited / 128, 2ms));
  }
}

void Turns::lock() {
  std::unique_lock lock(mutex);
  ended.wait(lock, [&] { return !taken; });
  taken = true;
}

void Turns::unlock() {
  std::lock_guard lock(mutex);
  for (const std::function<void()> &chore : chores)
    chore();
  chores.clear();
  taken = false;
  ended.notify_one();
}

void Turns::whenIdle(std::function<void()> chore) {
  std::lock_guard lock(mutex);
  if (taken)
    chores.push_back(std::move(chore));
  else
    chore();
}

} // namespace meshfuse::runtime::cuda
