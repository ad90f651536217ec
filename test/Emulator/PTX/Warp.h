// The state that instructions act on, and the means to write one for all 32 lanes at once.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_WARP_H
#define MESHFUSE_TEST_EMULATOR_PTX_WARP_H

#include "Half.h"
#include "PTX/Launch.h"
#include "PTX/SharedMemory.h"

#include <cstring>

namespace meshfuse::emulator::ptx {

/// What the warps of a block have in common.
struct Block {
  const Kernel &kernel;
  const Launch &launch;
  SharedMemory shared;
  Dim3 index = {};
  std::optional<Fault> fault;
};

/// Calls `visit` with each lane of `mask`, lowest first.
template <typename Visit>
void forEachLane(LaneMask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1)
    visit(static_cast<unsigned>(std::countr_zero(mask)));
}

/// What holds one lane's `T` in a register. The bits above a narrower `T` mean nothing.
template <typename T>
using Cell = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T fromCell(Cell<T> cell) {
  if constexpr (std::is_same_v<T, bool>)
    return cell & 1;
  else if constexpr (std::is_integral_v<T>)
    return static_cast<T>(cell);
  else if constexpr (sizeof(T) == 2)
    return std::bit_cast<T>(static_cast<uint16_t>(cell));
  else
    return std::bit_cast<T>(cell);
}

template <typename T>
Cell<T> toCell(T value) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<Cell<T>>(value);
  else if constexpr (sizeof(T) == 2)
    return value.bits;
  else
    return std::bit_cast<Cell<T>>(value);
}

struct Warp {
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t pc;
    LaneMask lanes;
    bool waiting = false;
  };
  struct AsyncCopy {
    std::byte *destination;
    uint32_t bytes, lane, group;
  };

  Block &block;
  /// The registers, and then the constants.
  std::array<std::byte *, 2> banks = {};
  std::byte *local = nullptr;
  unsigned index = 0;
  /// The lanes that have a thread, and those of them that have not exited.
  LaneMask present = 0;
  LaneMask live = 0;
  std::vector<Path> paths;
  std::vector<AsyncCopy> copies;
  std::array<uint32_t, warpSize> committedGroups = {};
  uint32_t loopIterations = 0;

  template <typename T>
  Cell<T> *cells(Slot slot) const {
    return reinterpret_cast<Cell<T> *>(banks[slot.constant] + slot.offset);
  }

  /// Sets the lanes of `mask` to `values`.
  template <typename C>
  void write(Slot slot, const C *values, LaneMask mask) const {
    if (mask == allLanes)
      std::memcpy(cells<C>(slot), values, warpSize * sizeof(C));
    else
      blend(cells<C>(slot), values, mask);
  }

  /// The lanes in which a predicate holds.
  LaneMask lanesWhere(Slot predicate) const;
  unsigned thread(unsigned lane) const { return index * warpSize + lane; }
  /// Ends the launch. Only the first fault is kept.
  void fail(const Instruction &at, unsigned lane, const std::string &message,
            Fault::Kind kind = Fault::Other) const;

private:
  static void blend(uint32_t *into, const uint32_t *values, LaneMask mask);
  static void blend(uint64_t *into, const uint64_t *values, LaneMask mask);
};

using LanePointers = std::array<std::byte *, warpSize>;

/// Finds the `bytes` that each lane addresses with `base` plus `offset`, and checks their bounds
/// and alignment. Gives the lanes that reach shared memory, or nothing after a fault.
std::optional<LaneMask> locate(Warp &warp, const Instruction &instruction, Space space, Slot base,
                               int64_t offset, uint32_t bytes, LaneMask mask,
                               LanePointers &pointers);

/// Notes one lane's access to shared memory, and faults if it races.
void recordShared(Warp &warp, const Instruction &instruction, unsigned lane, const std::byte *data,
                  uint32_t bytes, Access access);

/// The handler that sets operand 0 to a stateless lambda of the next operands. Inactive lanes are
/// computed too, so that the loop vectorises: the lambda must accept any input.
template <typename Function, typename Call = decltype(&Function::operator())>
struct Lanewise;

template <typename Function, typename Result, typename... Arguments>
struct Lanewise<Function, Result (Function::*)(Arguments...) const> {
  template <typename T>
  static constexpr unsigned bitsOf = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T);
  static constexpr std::array<unsigned, 1 + sizeof...(Arguments)> operandBits = {
      bitsOf<Result>, bitsOf<Arguments>...};

  static void run(Warp &warp, const Instruction &instruction, LaneMask mask) {
    Cell<Result> results[warpSize];
    [&]<size_t... i>(std::index_sequence<i...>) {
      evaluate(results, warp.cells<Arguments>(instruction.operands[i + 1])...);
    }(std::index_sequence_for<Arguments...>());
    warp.write(instruction.operands[0], results, mask);
  }

private:
  static void evaluate(Cell<Result> *__restrict results, const Cell<Arguments> *...sources) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      results[lane] = toCell<Result>(Function()(fromCell<Arguments>(sources[lane])...));
  }
};

template <typename Function>
constexpr Handler lanewise(Function) {
  return &Lanewise<Function>::run;
}

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_WARP_H
