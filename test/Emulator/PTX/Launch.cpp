// Blocks run one at a time, and each warp runs up to the next barrier, both in a seeded order.
// Within a warp the lanes at the lowest instruction go first, which brings diverged lanes together
// again; lanes at a shuffle or a barrier wait there for the rest.

#include "PTX/Warp.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>

namespace meshfuse::emulator::ptx {
namespace {

/// A warp that loops this often is taken to be waiting for something that cannot happen.
constexpr uint32_t loopLimit = 1U << 27;

Dim3 coordinates(uint64_t index, const Dim3 &size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

uint64_t volume(const Dim3 &size) { return uint64_t{size[0]} * size[1] * size[2]; }

void addPath(Warp &warp, Warp::Path path) {
  if (path.lanes == 0)
    return;
  auto place = std::ranges::lower_bound(warp.paths, path.pc, {}, &Warp::Path::pc);
  if (place != warp.paths.end() && place->pc == path.pc)
    *place = {path.pc, place->lanes | path.lanes};
  else
    warp.paths.insert(place, path);
}

/// The live lanes that the lanes of `mask` name at a warp-wide instruction.
LaneMask namedLanes(Warp &warp, const Instruction &instruction, LaneMask mask) {
  const uint32_t *members = warp.cells<uint32_t>(instruction.operands[0]);
  LaneMask named = 0;
  LaneMask inOwnMask = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    named |= members[lane] & -(mask >> lane & 1);
    inOwnMask |= members[lane] & 1U << lane;
  }
  if (mask & ~inOwnMask)
    warp.fail(instruction, std::countr_zero(mask & ~inOwnMask), "it is not in its own member mask");
  return named & warp.live;
}

/// Runs `path` until it splits, waits, exits or reaches `limit`, where other lanes are. Gives the
/// barrier at which the whole warp has arrived, if it has.
const Instruction *runPath(Warp &warp, Warp::Path path, uint32_t limit) {
  const Instruction *code = warp.block.kernel.code.data();
  while (path.pc < limit && !warp.block.fault) {
    const Instruction &instruction = code[path.pc++];
    LaneMask mask = path.lanes;
    if (instruction.guarded) {
      LaneMask holds = warp.lanesWhere(instruction.guard);
      mask &= instruction.guardNegated ? ~holds : holds;
      if (mask == 0)
        continue;
    }
    if (instruction.flow == Flow::Next) [[likely]] {
      instruction.run(warp, instruction, mask);
      continue;
    }
    Warp::Path others = {path.pc, path.lanes & ~mask};
    if (instruction.flow == Flow::Exit) {
      warp.live &= ~mask;
      for (Warp::Path &other : warp.paths)
        other.waiting = false;
      path = others;
      break;
    }
    if (instruction.flow == Flow::Branch) {
      if (instruction.offset < path.pc && ++warp.loopIterations == loopLimit)
        warp.fail(instruction, std::countr_zero(mask), "the loop seems never to end");
      path = {static_cast<uint32_t>(instruction.offset), mask};
      if (others.lanes == 0 && warp.paths.empty())
        continue;
      addPath(warp, others);
      break;
    }
    bool barrier = instruction.flow == Flow::Barrier;
    if (barrier && warp.block.launch.dropBarriers)
      continue;
    if ((barrier ? warp.live : namedLanes(warp, instruction, mask)) & ~mask) {
      addPath(warp, others);
      path = {path.pc - 1, mask, true};
      break;
    }
    if (barrier) {
      addPath(warp, path);
      return &instruction;
    }
    instruction.run(warp, instruction, mask);
  }
  addPath(warp, path);
  return nullptr;
}

/// Runs a warp to its next barrier, or gives null once it has exited or faulted.
const Instruction *runWarp(Warp &warp) {
  while (!warp.paths.empty() && !warp.block.fault) {
    auto next = std::ranges::find(warp.paths, false, &Warp::Path::waiting);
    if (next == warp.paths.end()) {
      const Warp::Path &stuck = warp.paths.front();
      const Instruction &at = warp.block.kernel.code[stuck.pc];
      warp.fail(at, std::countr_zero(stuck.lanes),
                concat("divergent ", at.flow == Flow::Barrier ? "barrier" : "warp instruction",
                       ": lanes 0x", std::hex, warp.live & ~stuck.lanes, " never arrive"));
      break;
    }
    Warp::Path path = *next;
    next = warp.paths.erase(next);
    if (const Instruction *barrier = runPath(warp, path, next == warp.paths.end() ? ~0U : next->pc))
      return barrier;
  }
  return nullptr;
}

class GridRunner {
public:
  GridRunner(const Kernel &kernel, const Launch &launch)
      : block{kernel, launch, SharedMemory(kernel, launch.dynamicSharedBytes)},
        random(launch.seed % std::minstd_rand::modulus) {
    uint64_t threads = volume(launch.block);
    for (unsigned first = 0; first < threads; first += warpSize) {
      Warp &warp = warps.emplace_back(Warp{block});
      warp.index = first / warpSize;
      warp.present = allLanes >> (warpSize - std::min<uint64_t>(warpSize, threads - first));
      warp.banks[1] = const_cast<std::byte *>(kernel.constants.data());
      order.push_back(warp.index);
    }
    for (unsigned thread = 0; thread < warps.size() * warpSize; ++thread)
      for (unsigned axis = 0; axis < 3; ++axis)
        threadCoordinates[axis].push_back(coordinates(thread, launch.block)[axis]);
  }

  std::optional<Fault> run() {
    // A stride with no factor in common with the count visits every block once.
    uint64_t count = volume(block.launch.grid);
    uint64_t stride = random() % count;
    while (std::gcd(stride, count) != 1)
      ++stride;
    uint64_t next = random() % count;
    for (uint64_t done = 0; done < count && !block.fault; ++done, next = (next + stride) % count)
      runBlock(coordinates(next, block.launch.grid));
    return std::move(block.fault);
  }

private:
  void runBlock(const Dim3 &index) {
    block.index = index;
    block.shared.startBlock();
    for (bool first = true; runToBarrier(first); first = false)
      block.shared.synchronizeBlock();
  }

  /// Whether all the threads have arrived at one barrier.
  bool runToBarrier(bool first) {
    std::ranges::shuffle(order, random);
    const Instruction *barrier = nullptr;
    for (unsigned index : order) {
      Warp &warp = warps[index];
      if (first)
        start(warp);
      const Instruction *reached = runWarp(warp);
      if (block.fault)
        return false;
      if (reached && barrier && reached != barrier)
        warp.fail(*reached, 0, concat("divergent barrier: others wait at line ", barrier->line));
      if (reached)
        barrier = reached;
      else
        idleFrames.push_back(warp.banks[0]);
    }
    for (const Warp &warp : warps)
      if (barrier && warp.live != warp.present)
        warp.fail(*barrier, std::countr_zero(warp.present & ~warp.live),
                  "divergent barrier: the thread exited while others wait");
    return barrier && !block.fault;
  }

  void start(Warp &warp) {
    const Kernel &kernel = block.kernel;
    warp.banks[0] = takeFrame();
    warp.local = warp.banks[0] + kernel.registerBytes;
    std::memset(warp.local, poisonByte, size_t{kernel.localBytes} * warpSize);
    warp.live = warp.present;
    warp.paths.assign(1, {0, warp.live});
    warp.copies.clear();
    warp.loopIterations = 0;
    for (const SpecialRegister &special : kernel.specials)
      set(warp, special);
  }

  /// Warps hand their registers on as they exit, so that few are in the cache at once.
  std::byte *takeFrame() {
    if (idleFrames.empty()) {
      size_t bytes = block.kernel.registerBytes + size_t{block.kernel.localBytes} * warpSize;
      frames.push_back(std::make_unique_for_overwrite<CacheLine[]>(bytes / sizeof(CacheLine) + 1));
      return static_cast<std::byte *>(std::memset(frames.back().get(), poisonByte, bytes));
    }
    std::byte *frame = idleFrames.back();
    idleFrames.pop_back();
    return frame;
  }

  void set(Warp &warp, const SpecialRegister &special) const {
    std::span<uint32_t, warpSize> values(warp.cells<uint32_t>(special.slot), warpSize);
    auto fill = [&](uint32_t value) { std::ranges::fill(values, value); };
    switch (special.kind) {
    case SpecialRegister::Thread:
      return warp.write(special.slot, &threadCoordinates[special.axis][warp.thread(0)], allLanes);
    case SpecialRegister::Lane:
      return std::iota(values.begin(), values.end(), 0);
    case SpecialRegister::BlockSize:
      return fill(block.launch.block[special.axis]);
    case SpecialRegister::Block:
      return fill(block.index[special.axis]);
    case SpecialRegister::GridSize:
      return fill(block.launch.grid[special.axis]);
    case SpecialRegister::WarpIndex:
      return fill(warp.index);
    case SpecialRegister::DynamicSharedBytes:
      return fill(block.launch.dynamicSharedBytes);
    }
  }

  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  Block block;
  std::minstd_rand random;
  std::vector<Warp> warps;
  std::vector<unsigned> order;
  std::array<std::vector<uint32_t>, 3> threadCoordinates;
  std::vector<std::unique_ptr<CacheLine[]>> frames;
  std::vector<std::byte *> idleFrames;
};

} // namespace

std::optional<Fault> run(const Kernel &kernel, const Launch &launch) {
  return GridRunner(kernel, launch).run();
}

} // namespace meshfuse::emulator::ptx
