#include "Driver/Machine.h"

namespace meshfuse::emulator {

using namespace std::chrono_literals;

Machine::Machine(const Expected<Settings> &settings)
    : settings(settings.ok() ? *settings : Settings()) {
  if (!settings.ok())
    badSettings = {CUDA_ERROR_INVALID_VALUE, settings.error().message()};
}

Machine &Machine::get() {
  // Never destroyed: the host may release its objects during exit.
  static Machine &machine = *new Machine(Settings::fromEnvironment());
  return machine;
}

std::vector<CUcontext> &Machine::contextStack() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

Verdict Machine::checkUsable() const {
  MF_TRY(require(initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded"));
  return scheduler.sticky();
}

Verdict Machine::checkContext() const {
  MF_TRY(checkUsable());
  MF_TRY(require(!contextStack().empty(), CUDA_ERROR_INVALID_CONTEXT,
                 "no context is current on this thread"));
  return require(contextStack().back()->retained > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED,
                 "the current context has been released");
}

Verdict Machine::checkStream(CUstream stream) const {
  MF_TRY(require(stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD,
                 CUDA_ERROR_NOT_SUPPORTED, "the default streams are not emulated"));
  MF_TRY(streams.check(stream, CUDA_ERROR_INVALID_HANDLE));
  MF_TRY(require(contexts.at(stream->gpu).retained > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED,
                 "the stream's context has been released"));
  return require(stream->unfinishedCall.expired(), CUDA_ERROR_ILLEGAL_STATE,
                 "an NCCL call on this stream is in progress; poll ncclCommGetAsyncError first");
}

Verdict Machine::checkCurrentStream(CUstream stream) const {
  MF_TRY(checkContext());
  MF_TRY(checkStream(stream));
  return require(stream->gpu == currentGpu(), CUDA_ERROR_INVALID_HANDLE,
                 "the stream belongs to GPU ", stream->gpu, ", but GPU ", currentGpu(),
                 " is current");
}

Verdict Machine::checkOutsideCapture() {
  for (const std::shared_ptr<Capture> &capture : captures) {
    bool own = capture->thread == std::this_thread::get_id();
    if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        (own && capture->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
      capture->invalidated = true;
      return {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
              concat("not allowed while ", own ? "this" : "another", " thread captures a graph")};
    }
  }
  return {};
}

Verdict Machine::enqueue(CUstream stream, Work work) {
  Frontier &frontier = stream->frontier;
  work.gpu = stream->gpu;
  if (!frontier.capturing()) {
    frontier.tasks = {scheduler.add(std::move(work), frontier.tasks)};
    return {};
  }
  MF_TRY(require(!frontier.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                 "an earlier error has spoiled the capture"));
  frontier.capture->nodes.push_back({std::move(work), frontier.nodes});
  frontier.nodes = {frontier.capture->nodes.size() - 1};
  return {};
}

Verdict Machine::poll(const std::function<bool()> &done) {
  while (!done()) {
    if (!scheduler.advance()) {
      scheduler.checkForDeadlock();
      MF_TRY(scheduler.sticky());
      return {CUDA_ERROR_NOT_READY};
    }
  }
  return scheduler.sticky();
}

Verdict Machine::await(const std::function<bool()> &done) {
  for (;; pause())
    if (Verdict verdict = poll(done); verdict.code != CUDA_ERROR_NOT_READY)
      return verdict;
}

void Machine::pause() {
  lock.unlock();
  std::this_thread::sleep_for(1ms);
  lock.lock();
}

void Machine::runIdleWorkInBackground() {
  auto loop = [this] {
    for (;; std::this_thread::sleep_for(50ms)) {
      std::scoped_lock guard(lock);
      if (scheduler.idleSeconds() > 0.05)
        while (scheduler.advance()) {
        }
    }
  };
  std::call_once(backgroundStarted, [&] { std::thread(loop).detach(); });
}

} // namespace meshfuse::emulator
