// atom and red, and the fences that go with them.

#include "PTX/Decoder.h"

#include <algorithm>

namespace meshfuse::emulator::ptx {
namespace {

/// In the order of their names in `decodeAtomic`.
enum Update : uint16_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareSwap };

template <typename T>
T updated(Update update, T old, T b, T c) {
  switch (update) {
  case Add:
    return toCell(old) + toCell(b);
  case Min:
    return std::min(old, b);
  case Max:
    return std::max(old, b);
  case And:
    return old & b;
  case Or:
    return old | b;
  case Xor:
    return old ^ b;
  case Increment:
    return old >= b ? 0 : old + 1;
  case Decrement:
    return old == 0 || old > b ? b : old - 1;
  case Exchange:
    return b;
  case CompareSwap:
    break;
  }
  return old == b ? c : old;
}

template <typename Half>
struct Pair {
  Half low, high;
};

template <typename T>
T sum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    return a + b;
  else if constexpr (sizeof(T) == 2)
    return T(float(a) + float(b));
  else
    return {sum(a.low, b.low), sum(a.high, b.high)};
}

/// Operands: the address, the result, and one or two values.
template <typename T>
void atomic(Warp &warp, const Instruction &instruction, LaneMask mask) {
  LanePointers places;
  std::optional<LaneMask> shared =
      locate(warp, instruction, instruction.space, instruction.operands[0], instruction.offset,
             sizeof(T), mask, places);
  if (!shared)
    return;
  forEachLane(*shared, [&](unsigned lane) {
    recordShared(warp, instruction, lane, places[lane], sizeof(T), Access::Atomic);
  });
  forEachLane(mask, [&](unsigned lane) {
    auto cell = [&](unsigned i) -> Cell<T> & {
      return warp.cells<T>(instruction.operands[i])[lane];
    };
    Cell<T> old = 0;
    std::memcpy(&old, places[lane], sizeof(T));
    T value = fromCell<T>(cell(2));
    if constexpr (std::is_integral_v<T>)
      value = updated(static_cast<Update>(instruction.mode), fromCell<T>(old), value,
                      fromCell<T>(cell(3)));
    else
      value = sum(fromCell<T>(old), value);
    std::memcpy(places[lane], &value, sizeof(T));
    cell(1) = old;
  });
}

Handler findAtomic(Type type) {
  Handler handler = type.bits == 64 ? atomic<double> : atomic<float>;
  if (!type.isFloat())
    withIntegerType(type, [&]<typename T>(T) { handler = atomic<T>; });
  else if (type.kind == Type::BFloat)
    handler = type.packed ? atomic<Pair<BFloat16>> : atomic<BFloat16>;
  else if (type.isHalf())
    handler = type.packed ? atomic<Pair<Float16>> : atomic<Float16>;
  return handler;
}

} // namespace

bool decodeAtomic(Decoder &d) {
  if (d.opcode == "membar" || d.opcode == "fence") {
    d.takeOneOf({"sc", "gl"});
    return takeSpace(d) == Space::Generic;
  }
  if ((d.opcode != "atom" && d.opcode != "red") || d.type.bits < 16)
    return false;
  int update = d.takeOneOf({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  if (update < 0 || (d.type.isFloat() && update != Add))
    return false;
  d.take("noftz");
  unsigned bits = d.type.bits;
  size_t at = d.opcode == "atom" ? 1 : 0;
  Slot value = d.source(at + 1, bits);
  Instruction &instruction =
      d.emit(findAtomic(d.type), {d.address(at), at == 1 ? d.result(0, bits) : d.temporary(), value,
                                  update == CompareSwap ? d.source(at + 2, bits) : value});
  instruction.space = takeSpace(d);
  instruction.offset = d.operand(at).offset;
  instruction.mode = update;
  noteAccess(d, instruction.space, bits / 8);
  return true;
}

} // namespace meshfuse::emulator::ptx
