// The emulated machine, of which a process has one, as it has one driver. It lives in the driver's
// stand-in, which the other two link to. One lock guards it, and each library call holds that lock.

#ifndef MESHFUSE_TEST_EMULATOR_DRIVER_MACHINE_H
#define MESHFUSE_TEST_EMULATOR_DRIVER_MACHINE_H

#include "Driver/DeviceMemory.h"
#include "Driver/Scheduler.h"

#include <cuda.h>
#include <mutex>
#include <set>
#include <thread>

namespace meshfuse::emulator {

struct GraphNode {
  Work work;
  /// Indices of earlier nodes.
  std::set<size_t> predecessors;
};

/// A graph that is being recorded.
struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  CUstream origin;
  std::vector<GraphNode> nodes;
  bool invalidated = false;
  bool ended = false;
};

/// What comes before whatever follows a point in a stream: tasks, or nodes of a capture.
struct Frontier {
  Tasks tasks;
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;

  bool capturing() const { return capture && !capture->ended; }
};

} // namespace meshfuse::emulator

struct CUctx_st {
  int gpu = 0;
  int retained = 0;
};

struct CUstream_st {
  int gpu = 0;
  meshfuse::emulator::Frontier frontier;
  /// Alive while a non-blocking NCCL call on this stream has not been polled to its end.
  std::weak_ptr<void> unfinishedCall;
};

namespace meshfuse::emulator {

class Machine {
public:
  static Machine &get();

  /// Fails unless cuInit has succeeded and no task has failed.
  Verdict checkUsable() const;
  /// Also fails unless a live context is current on this thread.
  Verdict checkContext() const;
  /// Requires `checkContext`.
  static int currentGpu() { return contextStack().back()->gpu; }
  static std::vector<CUcontext> &contextStack();

  /// Fails unless `stream` is live and may be touched.
  Verdict checkStream(CUstream stream) const;
  /// Also fails unless it belongs to the current context.
  Verdict checkCurrentStream(CUstream stream) const;
  /// Fails, and spoils the capture, if one forbids calls that allocate or wait.
  Verdict checkOutsideCapture();

  /// Adds work to a stream, or to the graph that it captures.
  Verdict enqueue(CUstream stream, Work work);
  /// Runs tasks until `done`, or says "not ready" if that needs another thread or process.
  Verdict poll(const std::function<bool()> &done);
  /// Runs tasks until `done`, letting go of the lock while it waits for others.
  Verdict await(const std::function<bool()> &done);
  /// Lets other threads in for a moment.
  void pause();
  /// Work that the host has left alone for a while runs by itself from now on, since a peer
  /// process may be waiting for it.
  void runIdleWorkInBackground();

  std::mutex lock;
  /// Why cuInit must fail, if it must.
  Verdict badSettings;
  const Settings settings;
  bool initialized = false;
  Scheduler scheduler{settings};
  DeviceMemory memory{settings.memoryBytes};
  std::map<int, CUctx_st> contexts;
  Handles<CUstream_st> streams;
  std::vector<std::shared_ptr<Capture>> captures;

private:
  explicit Machine(const Expected<Settings> &settings);

  std::once_flag backgroundStarted;
};

/// Runs the body of a library function under the lock, and reports what rule it broke.
template <typename Result, typename Body>
Result libraryCall(const char *name, Body body) {
  Machine &machine = Machine::get();
  std::scoped_lock guard(machine.lock);
  return static_cast<Result>(Verdict(body(machine)).report(name));
}

/// A function of the driver that needs cuInit, and gives a sticky error.
template <typename Body>
CUresult driverCall(const char *name, Body body) {
  return libraryCall<CUresult>(name, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkUsable());
    return body(machine);
  });
}

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_DRIVER_MACHINE_H
