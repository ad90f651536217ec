// Shuffles, votes and barriers. Operand 0 of a warp-wide instruction is its member mask.

#include "PTX/Decoder.h"

namespace meshfuse::emulator::ptx {
namespace {

enum ShuffleMode : uint16_t { Up, Down, Butterfly, Indexed };

/// Operands after the mask: the value and predicate results, then a, b and c of the manual.
void shuffle(Warp &warp, const Instruction &instruction, LaneMask mask) {
  auto cells = [&](unsigned i) { return warp.cells<uint32_t>(instruction.operands[i]); };
  const uint32_t *members = cells(0), *a = cells(3), *b = cells(4), *c = cells(5);
  std::array<uint32_t, warpSize> sources, inRange, values;
  LaneMask strays = 0;
  for (int lane = 0; lane < static_cast<int>(warpSize); ++lane) {
    int distance = static_cast<int>(b[lane] & 31);
    int segment = static_cast<int>(c[lane] >> 8 & 31);
    int bound = (lane & segment) | (static_cast<int>(c[lane] & 31) & ~segment);
    int from = instruction.mode == Up          ? lane - distance
               : instruction.mode == Down      ? lane + distance
               : instruction.mode == Butterfly ? lane ^ distance
                                               : (lane & segment) | (distance & ~segment);
    inRange[lane] = instruction.mode == Up ? from >= bound : from <= bound;
    sources[lane] = inRange[lane] ? from : lane;
    strays |= (~(mask & members[lane]) >> sources[lane] & 1) << lane;
  }
  if (strays & mask) {
    unsigned lane = std::countr_zero(strays & mask);
    return warp.fail(instruction, lane,
                     concat("the shuffle reads lane ", sources[lane],
                            ", which has exited, does not exist or is not in the member mask"));
  }
  for (unsigned lane = 0; lane < warpSize; ++lane)
    values[lane] = a[sources[lane]];
  warp.write(instruction.operands[1], values.data(), mask);
  warp.write(instruction.operands[2], inRange.data(), mask);
}

enum VoteMode : uint16_t { All, Any, Uniform, Ballot };

void vote(Warp &warp, const Instruction &instruction, LaneMask mask) {
  LaneMask holds = warp.lanesWhere(instruction.operands[2]);
  forEachLane(mask, [&](unsigned lane) {
    LaneMask voters = warp.cells<uint32_t>(instruction.operands[0])[lane] & mask;
    LaneMask ayes = holds & voters;
    const std::array<uint32_t, 4> outcomes = {ayes == voters, ayes != 0,
                                              ayes == voters || ayes == 0, ayes};
    warp.cells<uint32_t>(instruction.operands[1])[lane] = outcomes[instruction.mode];
  });
}

void synchronizeWarp(Warp &warp, const Instruction &, LaneMask) {
  warp.block.shared.synchronizeWarp(warp.index);
}

void trap(Warp &warp, const Instruction &instruction, LaneMask mask) {
  warp.fail(instruction, std::countr_zero(mask), "trap");
}

void emitWarpWide(Decoder &d, Handler handler, int mode, std::initializer_list<Slot> operands) {
  if (!d.take("sync") || mode < 0)
    d.fail("expected .sync and a mode");
  Instruction &instruction = d.emit(handler, operands);
  instruction.flow = Flow::WarpSync;
  instruction.mode = mode;
}

void decodeShuffle(Decoder &d) {
  std::span<const Operand> results = d.operand(0).asList();
  if (results.empty())
    return d.fail("expected a result");
  emitWarpWide(d, shuffle, d.takeOneOf({"up", "down", "bfly", "idx"}),
               {d.source(4, 32), d.result(results[0], 32),
                results.size() > 1 ? d.result(results[1], 1) : d.temporary(), d.source(1, 32),
                d.source(2, 32), d.source(3, 32)});
}

void decodeBarrier(Decoder &d) {
  if (d.take("warp"))
    return emitWarpWide(d, synchronizeWarp, 0, {d.source(0, 32)});
  d.take("cta");
  d.take("aligned");
  if (!d.take("sync") || d.operandCount() != 1)
    return d.fail("the emulator knows only barriers at which the whole block waits");
  d.source(0, 32);
  d.emit(nullptr, {}).flow = Flow::Barrier;
}

} // namespace

bool decodeWarpLevel(Decoder &d) {
  if (d.opcode == "shfl")
    decodeShuffle(d);
  else if (d.opcode == "vote")
    emitWarpWide(d, vote, d.takeOneOf({"all", "any", "uni", "ballot"}),
                 {d.source(2, 32), d.result(0, d.type.bits), d.source(1, 1)});
  else if (d.opcode == "bar" || d.opcode == "barrier")
    decodeBarrier(d);
  else if (d.opcode == "trap")
    d.emit(trap, {});
  else
    return false;
  return true;
}

} // namespace meshfuse::emulator::ptx
