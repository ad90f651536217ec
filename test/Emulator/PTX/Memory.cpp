// Loads, stores and asynchronous copies. Operand 0 is the address, and the values follow.

#include "PTX/Decoder.h"

#include <algorithm>

namespace meshfuse::emulator::ptx {
namespace {

template <typename T>
T loadFrom(const std::byte *data) {
  T value;
  std::memcpy(&value, data, sizeof(T));
  return value;
}

template <typename T>
void load(Warp &warp, const Instruction &instruction, LaneMask mask) {
  Slot base = instruction.operands[0];
  uint32_t bytes = sizeof(T) * instruction.count;
  bool uniform = base.constant && instruction.space == Space::Param;
  LanePointers from;
  std::optional<LaneMask> shared = locate(warp, instruction, instruction.space, base,
                                          instruction.offset, bytes, uniform ? 1 : mask, from);
  if (!shared)
    return;
  forEachLane(*shared, [&](unsigned lane) {
    recordShared(warp, instruction, lane, from[lane], bytes, Access::Read);
  });
  for (unsigned i = 0; i < instruction.count; ++i) {
    Slot into = instruction.operands[i + 1];
    if (uniform) {
      std::array<Cell<T>, warpSize> values;
      values.fill(loadFrom<T>(from[0] + i * sizeof(T)));
      warp.write(into, values.data(), mask);
    } else {
      Cell<T> *cells = warp.cells<T>(into);
      forEachLane(mask,
                  [&](unsigned lane) { cells[lane] = loadFrom<T>(from[lane] + i * sizeof(T)); });
    }
  }
}

template <typename T>
void store(Warp &warp, const Instruction &instruction, LaneMask mask) {
  LanePointers to;
  std::optional<LaneMask> shared =
      locate(warp, instruction, instruction.space, instruction.operands[0], instruction.offset,
             sizeof(T) * instruction.count, mask, to);
  if (!shared)
    return;
  std::array<const Cell<T> *, 8> values;
  for (unsigned i = 0; i < instruction.count; ++i)
    values[i] = warp.cells<T>(instruction.operands[i + 1]);
  forEachLane(mask, [&, count = instruction.count](unsigned lane) {
    bool changed = false;
    for (unsigned i = 0; i < count; ++i) {
      auto value = static_cast<T>(values[i][lane]);
      changed |= loadFrom<T>(to[lane] + i * sizeof(T)) != value;
      std::memcpy(to[lane] + i * sizeof(T), &value, sizeof(T));
    }
    if (*shared >> lane & 1)
      recordShared(warp, instruction, lane, to[lane], sizeof(T) * count,
                   changed ? Access::Write : Access::Rewrite);
  });
}

/// The bytes arrive at once, but count as in flight until the thread has waited for them.
/// Operands: the destination, the source, and how many bytes come from it; the rest are zeros.
void startCopy(Warp &warp, const Instruction &instruction, LaneMask mask) {
  uint32_t bytes = instruction.count;
  LanePointers to;
  if (!locate(warp, instruction, Space::Shared, instruction.operands[0], instruction.offset, bytes,
              mask, to))
    return;
  forEachLane(mask, [&](unsigned lane) {
    uint64_t address = warp.cells<uint64_t>(instruction.operands[1])[lane];
    uint32_t filled = warp.cells<uint32_t>(instruction.operands[2])[lane];
    if (filled > bytes)
      return warp.fail(instruction, lane, "the source of cp.async is larger than the copy");
    std::memset(to[lane], 0, bytes);
    if (filled > 0) {
      if (address % bytes != 0)
        return warp.fail(instruction, lane, "the source of cp.async is misaligned",
                         Fault::MisalignedAddress);
      Expected<Region> from = warp.block.launch.findGlobal(address, filled);
      if (!from.ok())
        return warp.fail(instruction, lane, "cp.async cannot read: " + from.error().message(),
                         Fault::IllegalAddress);
      std::memcpy(to[lane], from->at(address), filled);
    }
    recordShared(warp, instruction, lane, to[lane], bytes, Access::StartCopy);
    warp.copies.push_back({to[lane], bytes, lane, warp.committedGroups[lane]});
  });
}

void commitCopies(Warp &warp, const Instruction &, LaneMask mask) {
  forEachLane(mask, [&](unsigned lane) { ++warp.committedGroups[lane]; });
}

/// Ends the copies of all committed groups but the newest `offset`.
void awaitCopies(Warp &warp, const Instruction &instruction, LaneMask mask) {
  std::erase_if(warp.copies, [&](const Warp::AsyncCopy &copy) {
    bool ends = (mask >> copy.lane & 1) &&
                warp.committedGroups[copy.lane] - copy.group > instruction.offset;
    if (ends)
      recordShared(warp, instruction, copy.lane, copy.destination, copy.bytes, Access::FinishCopy);
    return ends;
  });
}

void decodeStartCopy(Decoder &d) {
  int level = d.takeOneOf({"ca", "cg"});
  uint64_t bytes = d.operand(2).value.bits;
  if (level < 0 || takeSpace(d) != Space::Shared || !d.take("global"))
    return d.fail("expected .ca or .cg, then .shared.global");
  if (bytes != 16 && (level == 1 || (bytes != 4 && bytes != 8)))
    return d.fail("it cannot copy that many bytes");
  Slot filled = d.constant(bytes);
  if (d.operandCount() > 3 && d.operand(3).bits == 1)
    filled = d.compute([](bool ignore, uint32_t all) { return ignore ? 0 : all; }, d.source(3, 1),
                       filled);
  else if (d.operandCount() > 3)
    filled = d.source(3, 32);
  Slot from = d.compute([](uint64_t a, uint64_t b) { return a + b; }, d.source(1, 64),
                        d.constant(d.operand(1).offset, 64));
  Instruction &copy = d.emit(startCopy, {d.address(0), from, filled});
  copy.offset = d.operand(0).offset;
  copy.count = bytes;
  noteAccess(d, Space::Shared, bytes);
}

} // namespace

Space takeSpace(Decoder &d) {
  // Threads take turns on one coherent memory, so these change nothing.
  d.takeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  d.takeOneOf({"cta", "gpu", "sys"});
  d.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.takeOneOf({"L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  d.take("nc");
  constexpr std::array spaces = {Space::Generic, Space::Shared, Space::Shared, Space::Global,
                                 Space::Global,  Space::Local,  Space::Param};
  return spaces[1 + d.takeOneOf({"shared", "shared::cta", "global", "const", "local", "param"})];
}

void noteAccess(Decoder &d, Space space, uint32_t bytes) {
  if (space == Space::Shared || space == Space::Generic)
    d.kernel.sharedGrain = std::min(d.kernel.sharedGrain, bytes);
}

bool decodeMemory(Decoder &d) {
  bool loads = d.opcode == "ld" || d.opcode == "ldu";
  if ((!loads && d.opcode != "st") || d.type.bits < 8)
    return false;
  const Operand &place = d.operand(loads ? 1 : 0);
  Space space = takeSpace(d);
  if (place.kind == Operand::Variable)
    space = place.space;
  unsigned count = 1U << (1 + d.takeOneOf({"v2", "v4"}));
  if (count * d.type.bits > 128)
    d.fail("it moves more than 16 bytes");
  std::vector<Slot> slots = {d.address(loads ? 1 : 0)};
  for (const Operand &value : d.list(loads ? 0 : 1, count))
    slots.push_back(loads ? d.looseResult(value, d.type) : d.looseSource(value, d.type.bits));
  withIntegerType(d.type, [&]<typename T>(T) {
    using U = std::make_unsigned_t<T>;
    Instruction &access = d.emit(loads ? load<U> : store<U>, slots);
    access.space = space;
    access.offset = place.offset;
    access.count = count;
  });
  noteAccess(d, space, count * d.type.bits / 8);
  return true;
}

bool decodeAsyncCopy(Decoder &d) {
  if (d.opcode != "cp" || !d.take("async"))
    return false;
  if (d.take("commit_group")) {
    d.emit(commitCopies, {});
  } else if (d.take("wait_all")) {
    d.emit(commitCopies, {});
    d.emit(awaitCopies, {});
  } else if (d.take("wait_group")) {
    d.emit(awaitCopies, {}).offset = static_cast<int64_t>(d.operand(0).value.bits);
  } else {
    decodeStartCopy(d);
  }
  return true;
}

} // namespace meshfuse::emulator::ptx
