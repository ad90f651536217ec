// The driver's functions for streams and events.

#include "Driver/Machine.h"

#include <utility>

using namespace meshfuse;
using namespace meshfuse::emulator;

using Clock = std::chrono::steady_clock;

struct CUevent_st {
  int gpu = 0;
  bool timed = false;
  /// Of the latest record.
  Frontier frontier;
  std::shared_ptr<Clock::time_point> time;
};

namespace {

Handles<CUevent_st> &events() {
  static auto &all = *new Handles<CUevent_st>;
  return all;
}

/// Waits for the work before a point, or only asks about it. The first question about some work
/// is answered "not ready" without running it, so that a host must really poll.
Verdict finish(Machine &machine, const Frontier &frontier, bool waits) {
  if (frontier.capturing()) {
    frontier.capture->invalidated = true;
    return {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot wait for or query captured work"};
  }
  MF_TRY(machine.checkOutsideCapture());
  Tasks tasks = frontier.tasks;
  auto done = [&] { return allDone(tasks); };
  if (waits)
    return machine.await(done);
  if (!done() && !std::exchange(tasks.back()->queried, true))
    return {CUDA_ERROR_NOT_READY};
  return machine.poll(done);
}

CUresult finishStream(const char *name, CUstream stream, bool waits) {
  return driverCall(name, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkStream(stream));
    return finish(machine, stream->frontier, waits);
  });
}

Verdict checkUncaptured(CUevent event) {
  MF_TRY(events().check(event, CUDA_ERROR_INVALID_HANDLE));
  if (event->frontier.capturing())
    event->frontier.capture->invalidated = true;
  return require(!event->frontier.capture, CUDA_ERROR_CAPTURED_EVENT,
                 "the event was last recorded in a capture");
}

CUresult finishEvent(const char *name, CUevent event, bool waits) {
  return driverCall(name, [&](Machine &machine) -> Verdict {
    MF_TRY(checkUncaptured(event));
    return finish(machine, event->frontier, waits);
  });
}

/// Makes `stream` wait for a point in a capture, which it joins if it is not part of it yet.
Verdict joinCapture(Frontier &stream, const Frontier &event) {
  MF_TRY(require(event.capturing(), CUDA_ERROR_CAPTURED_EVENT,
                 "the event was last recorded in a capture that has ended"));
  if (!stream.capturing())
    stream = {stream.tasks, event.capture};
  if (stream.capture != event.capture) {
    stream.capture->invalidated = event.capture->invalidated = true;
    return {CUDA_ERROR_STREAM_CAPTURE_MERGE, "the wait would merge two captures"};
  }
  stream.nodes.insert(event.nodes.begin(), event.nodes.end());
  return {};
}

} // namespace

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int /*priority*/) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags"));
    *stream = machine.streams.add({Machine::currentGpu()});
    return {};
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkStream(stream));
    MF_TRY(require(!stream->frontier.capturing(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   "the stream is capturing"));
    return machine.streams.remove(stream, CUDA_ERROR_INVALID_HANDLE);
  });
}

CUresult cuStreamQuery(CUstream stream) { return finishStream(__func__, stream, false); }

CUresult cuStreamSynchronize(CUstream stream) { return finishStream(__func__, stream, true); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkStream(stream));
    MF_TRY(events().check(event, CUDA_ERROR_INVALID_HANDLE));
    MF_TRY(require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "flags are not emulated"));
    Frontier &frontier = stream->frontier;
    if (event->frontier.capture)
      return joinCapture(frontier, event->frontier);
    const Tasks &awaited = event->frontier.tasks;
    if (frontier.capturing() && !awaited.empty()) {
      frontier.capture->invalidated = true;
      return {CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
              "a capturing stream cannot wait for an event from outside the capture"};
    }
    std::erase_if(frontier.tasks, [](const auto &task) { return task->done; });
    if (machine.settings.fault != Settings::Fault::DropEventWaits)
      frontier.tasks.insert(frontier.tasks.end(), awaited.begin(), awaited.end());
    return {};
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkContext());
    MF_TRY(require(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
                   CUDA_ERROR_NOT_SUPPORTED, "these flags are not emulated"));
    *event = events().add({Machine::currentGpu(), !(flags & CU_EVENT_DISABLE_TIMING)});
    return {};
  });
}

CUresult cuEventDestroy(CUevent event) {
  return driverCall(__func__,
                    [&](Machine &) { return events().remove(event, CUDA_ERROR_INVALID_HANDLE); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driverCall(__func__, [&](Machine &machine) -> Verdict {
    MF_TRY(machine.checkStream(stream));
    MF_TRY(events().check(event, CUDA_ERROR_INVALID_HANDLE));
    MF_TRY(require(event->gpu == stream->gpu, CUDA_ERROR_INVALID_HANDLE,
                   "the event belongs to GPU ", event->gpu, ", and the stream to GPU ",
                   stream->gpu));
    const Frontier &frontier = stream->frontier;
    if (frontier.capturing()) {
      event->frontier = {{}, frontier.capture, frontier.nodes};
      return {};
    }
    event->time = std::make_shared<Clock::time_point>();
    auto stamp = [time = event->time](uint64_t) {
      *time = Clock::now();
      return Step();
    };
    MF_TRY(machine.enqueue(stream, {.name = "an event", .attempt = stamp}));
    event->frontier = {frontier.tasks};
    return {};
  });
}

CUresult cuEventQuery(CUevent event) { return finishEvent(__func__, event, false); }

CUresult cuEventSynchronize(CUevent event) { return finishEvent(__func__, event, true); }

/// Gives the time that the emulator took, which says nothing about a GPU.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return driverCall(__func__, [&](Machine &) -> Verdict {
    for (CUevent event : {start, end}) {
      MF_TRY(checkUncaptured(event));
      MF_TRY(require(event->timed && event->time && event->gpu == start->gpu,
                     CUDA_ERROR_INVALID_HANDLE,
                     "both events must be recorded, with timing, in one context"));
      if (!allDone(event->frontier.tasks))
        return {CUDA_ERROR_NOT_READY};
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return {};
  });
}

// The driver also exports the function under the name that it had before CUDA 12.8.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}
#endif
