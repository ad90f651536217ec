// The host runs ahead of its device, and waits for it only where the script synchronizes. A kernel
// begins when the host has issued it and the device is free.

#include "Simulator/Player.h"

#include <algorithm>

namespace meshfuse::planner {
namespace {

constexpr double kMicrosecondsPerSecond = 1e6;
constexpr ptrdiff_t kItemsAhead = 16;

TraceStall makeStall(TraceStall::Cause cause, double begin, double end) {
  return {cause, begin * kMicrosecondsPerSecond, (end - begin) * kMicrosecondsPerSecond};
}

template <typename Span>
void setTimes(Span &span, double begin, double end) {
  span.start = begin * kMicrosecondsPerSecond;
  span.duration = (end - begin) * kMicrosecondsPerSecond;
}

} // namespace

Player::Player(const Scene &scene, const Scripts &scripts, const Lane &lane, uint32_t number)
    : scene(scene), scripts(scripts), device(lane.devices.front()),
      events(scene.options.trace ? scripts.slotCounts[number] : 0) {
  if (std::optional<uint32_t> main = scripts.mains[number])
    frames.push_back({&scripts.bodies[*main], scripts.bodies[*main].items.data()});
  const MemoryReport &memory = scene.workload.memory[lane.deviceClass];
  bytes = static_cast<double>(memory.peak() - memory.scratch);
  record.memory.add(0, bytes);
  loadInputs(memory.inputs);
}

void Player::loadInputs(int64_t inputBytes) {
  const Link &link = scene.cluster.input;
  if (link.rate == 0 || inputBytes == 0)
    return;
  record.isEmpty = false;
  record.moving = clock = link.latencySeconds + static_cast<double>(inputBytes) / link.rate;
  if (!scene.options.trace)
    return;
  TraceEvent event{.name = "inputs",
                   .device = device,
                   .kind = TraceEvent::Kind::Communication,
                   .position = -1,
                   .stalls = {makeStall(TraceStall::Cause::Moving, 0, clock)}};
  setTimes(record.trace.emplace_back(std::move(event)), 0, clock);
}

const Item *Player::playAlone() {
  while (!frames.empty()) {
    Frame &frame = frames.back();
    ptrdiff_t left = frame.body->items.data() + frame.body->items.size() - frame.next;
    // Lanes take short turns at long scripts, more of them than the processor follows by itself.
    __builtin_prefetch(frame.next + std::min(left, kItemsAhead));
    if (left == 0)
      leave();
    else if (frame.next->kind == Item::Kind::Scratch)
      record.memory.add(clock, bytes += frame.body->scratchChanges[frame.next++->index]);
    else if (frame.next->kind == Item::Kind::Run)
      play(*frame.next++);
    else if (frame.next->kind == Item::Kind::Call)
      enter(*frame.next++);
    else if (frame.next->kind == Item::Kind::Synchronize)
      synchronize();
    else
      return frame.next;
  }
  return nullptr;
}

void Player::play(const Item &item) {
  const Run &run = runOf(item);
  double begin = clock;
  clock = std::max(clock + run.seconds, hostClock + run.secondsAfterHost);
  hostClock += run.hostSeconds;
  tally(run, begin);
  if (scene.options.trace)
    addEvent(item, TraceEvent::Kind::Compute, std::max(begin, hostClock), clock);
}

void Player::synchronize() {
  hostClock = std::max(hostClock, clock);
  pass();
}

void Player::tally(const Run &run, double begin) {
  record.isEmpty &= run.steps == 0;
  (task ? taskSeconds : record.outsideTasks) += run.kernelSeconds;
  record.moving += run.movingSeconds;
  record.flops += run.flops;
  record.receivedBytes += run.receivedBytes;
  if (run.peakBytes > std::max(0.0, run.bytes))
    record.memory.add(std::min(begin + run.peakSeconds, clock), bytes + run.peakBytes);
  if (run.peakBytes > 0 || run.bytes != 0)
    record.memory.add(clock, bytes += run.bytes);
}

void Player::enter(const Item &call) {
  const Body &body = scripts.bodies[call.index];
  const Scripts::Function &callee = scripts.functions[body.function];
  bool isTask = callee.task && !task;
  if (isTask) {
    int64_t &count = calls[*callee.task];
    count += callee.continuesTask ? 0 : 1;
    task = SimulatedTask{{callee.task->stage, callee.task->pass, count - 1}, clock};
    taskSeconds = 0;
  }
  frames.push_back(
      {&body, body.items.data(), scene.options.trace ? positionOf(call) + 1 : 0, isTask});
}

void Player::leave() {
  bool wasTask = frames.back().isTask;
  frames.pop_back();
  if (!wasTask)
    return;
  if (taskSeconds > 0) {
    Record::Passes &passes = record.stages[task->task.stage];
    (task->task.pass == TraceTask::Pass::Forward ? passes.forward : passes.backward) += taskSeconds;
    if (scene.options.timeline)
      record.tasks.push_back({task->task, task->start, clock});
  }
  task.reset();
}

void Player::issue() {
  record.isEmpty = false;
  hostClock += scene.software.hostSecondsPerOp;
  clock = std::max(clock, hostClock);
}

void Player::noteStart(const Item &start, double receivedBytes) {
  record.receivedBytes += receivedBytes;
  if (!scene.options.trace)
    return;
  events[start.slot] = record.trace.size();
  addEvent(start, TraceEvent::Kind::Communication, clock, clock);
}

void Player::noteFlight(uint32_t slot, double begin, double end) {
  if (scene.options.trace)
    setTimes(record.trace[events[slot]], begin, end);
}

void Player::stall(uint32_t slot, TraceStall::Cause cause, double end) {
  if (end <= clock)
    return;
  record.moving += cause == TraceStall::Cause::Moving ? end - clock : 0;
  if (scene.options.trace)
    record.trace[events[slot]].stalls.push_back(makeStall(cause, clock, end));
  clock = end;
}

void Player::endKernel(const Item &kernel, double end) {
  double begin = std::exchange(clock, end);
  tally({.kernelSeconds = end - begin, .flops = runOf(kernel).flops}, begin);
}

int64_t Player::positionOf(const Item &item) const {
  const Frame &frame = frames.back();
  return frame.position + scripts.functions[frame.body->function].positions[item.step];
}

void Player::addEvent(const Item &item, TraceEvent::Kind kind, double begin, double end) {
  const WorkStep &step = scene.workload.functions[frames.back().body->function].steps[item.step];
  TraceEvent &event = record.trace.emplace_back(step.name, step.location, device, kind);
  setTimes(event, begin, end);
  event.position = positionOf(item);
  if (task)
    event.task = task->task;
}

Record Player::finish() {
  record.end = clock;
  return std::move(record);
}

} // namespace meshfuse::planner
