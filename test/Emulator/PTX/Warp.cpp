#include "PTX/Warp.h"

namespace meshfuse::emulator::ptx {
namespace {

template <typename C>
void blendCells(C *__restrict into, const C *__restrict values, LaneMask mask) {
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    C chosen = -static_cast<C>(mask >> lane & 1);
    into[lane] = (values[lane] & chosen) | (into[lane] & ~chosen);
  }
}

Region regionOf(std::span<std::byte> bytes, uint64_t address) {
  return {address, bytes.size(), bytes.data()};
}

/// Takes a generic address out of its window.
Space resolveGeneric(uint64_t &address) {
  uint64_t window = address >> windowShift << windowShift;
  if (window != sharedWindow && window != localWindow)
    return Space::Global;
  address -= window;
  return window == sharedWindow ? Space::Shared : Space::Local;
}

/// Finds the accesses of one instruction. Its lanes mostly share an allocation, which is kept.
class Locator {
public:
  Locator(Warp &warp, const Instruction &instruction, uint32_t bytes)
      : warp(warp), instruction(instruction), bytes(bytes) {}

  [[gnu::always_inline]] std::byte *find(Space space, uint64_t address, unsigned lane) {
    if (address & (bytes - 1)) [[unlikely]]
      return reject(address, lane, "it is misaligned", Fault::MisalignedAddress);
    if (space == Space::Global)
      return global.holds(address, bytes) ? global.at(address) : findGlobal(address, lane);
    if (space == Space::Shared) {
      std::byte *data = warp.block.shared.find(address, bytes);
      return data ? data : reject(address, lane, "it is out of bounds in shared memory");
    }
    size_t frame = warp.block.kernel.localBytes;
    Region region = space == Space::Param ? regionOf(warp.block.launch.parameters, 0)
                                          : Region{0, frame, warp.local + lane * frame};
    return region.holds(address, bytes)
               ? region.at(address)
               : reject(address, lane, "it is out of bounds in local or parameter memory");
  }

  /// The common case, without a branch for each lane: all lie aligned in one global allocation.
  bool findTogether(const uint64_t *__restrict bases, int64_t offset, LaneMask mask,
                    LanePointers &pointers) {
    unsigned first = std::countr_zero(mask);
    if (!find(Space::Global, bases[first] + offset, first))
      return false;
    Region region = global;
    uint64_t misalignment = bytes - 1;
    uint64_t last = region.bytes - bytes;
    uint64_t strays = 0;
    for (uint64_t lane = 0; lane < warpSize; ++lane) {
      uint64_t at = bases[lane] + offset - region.address;
      strays |= (((at | (last - at)) >> 63) | (at & misalignment)) & -(uint64_t{mask} >> lane & 1);
      pointers[lane] = reinterpret_cast<std::byte *>(reinterpret_cast<uintptr_t>(region.data) + at);
    }
    return strays == 0;
  }

private:
  [[gnu::noinline]] std::byte *findGlobal(uint64_t address, unsigned lane) {
    global = regionOf(warp.block.launch.moduleData, moduleWindow);
    if (global.holds(address, bytes))
      return global.at(address);
    Expected<Region> found = warp.block.launch.findGlobal(address, bytes);
    if (!found.ok())
      return reject(address, lane, found.error().message().c_str());
    global = *found;
    return global.at(address);
  }

  [[gnu::cold, gnu::noinline]] std::byte *reject(uint64_t address, unsigned lane, const char *why,
                                                 Fault::Kind kind = Fault::IllegalAddress) {
    warp.fail(instruction, lane,
              concat("cannot access ", bytes, " bytes at 0x", std::hex, address, ": ", why), kind);
    return nullptr;
  }

  Warp &warp;
  const Instruction &instruction;
  uint32_t bytes;
  Region global;
};

} // namespace

void Warp::blend(uint32_t *into, const uint32_t *values, LaneMask mask) {
  blendCells(into, values, mask);
}

void Warp::blend(uint64_t *into, const uint64_t *values, LaneMask mask) {
  blendCells(into, values, mask);
}

LaneMask Warp::lanesWhere(Slot predicate) const {
  const uint32_t *values = cells<bool>(predicate);
  LaneMask mask = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    mask |= (values[lane] & 1) << lane;
  return mask;
}

void Warp::fail(const Instruction &at, unsigned lane, const std::string &message,
                Fault::Kind kind) const {
  if (!block.fault)
    block.fault = {kind, concat("kernel ", block.kernel.name, ", PTX line ", at.line, ", block (",
                                block.index[0], ",", block.index[1], ",", block.index[2],
                                "), thread ", thread(lane), ": ", message)};
}

std::optional<LaneMask> locate(Warp &warp, const Instruction &instruction, Space space, Slot base,
                               int64_t offset, uint32_t bytes, LaneMask mask,
                               LanePointers &pointers) {
  Locator locator(warp, instruction, bytes);
  const uint64_t *wide = warp.cells<uint64_t>(base);
  if (space == Space::Global && base.wide && locator.findTogether(wide, offset, mask, pointers))
    return 0;
  const uint32_t *narrow = warp.cells<uint32_t>(base);
  LaneMask shared = 0;
  for (; mask != 0; mask &= mask - 1) {
    unsigned lane = std::countr_zero(mask);
    uint64_t address =
        base.wide ? wide[lane] + offset : static_cast<uint32_t>(narrow[lane] + offset);
    Space actual = space == Space::Generic ? resolveGeneric(address) : space;
    // Hardware keeps only 32 bits of an address in shared memory.
    if (actual == Space::Shared) {
      address = static_cast<uint32_t>(address);
      shared |= 1U << lane;
    }
    pointers[lane] = locator.find(actual, address, lane);
    if (!pointers[lane])
      return std::nullopt;
  }
  return shared;
}

void recordShared(Warp &warp, const Instruction &instruction, unsigned lane, const std::byte *data,
                  uint32_t bytes, Access access) {
  SharedMemory &shared = warp.block.shared;
  if (!shared.record(data, bytes, warp.thread(lane), access, instruction.line))
    warp.fail(instruction, lane, "race in shared memory: " + shared.conflict());
}

} // namespace meshfuse::emulator::ptx
