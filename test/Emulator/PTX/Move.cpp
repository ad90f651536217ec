// Moves, selections and comparisons, which apply to integers and floats alike.

#include "PTX/Decoder.h"

namespace meshfuse::emulator::ptx {
namespace {

void decodePack(Decoder &d) {
  std::span<const Operand> parts = d.operand(1).asList();
  unsigned bits = d.type.bits / parts.size();
  std::vector<Slot> slots;
  for (const Operand &part : parts)
    slots.push_back(d.source(part, bits));
  for (; slots.size() > 1 && bits == 16; bits = 32) {
    for (size_t i = 0; i < slots.size() / 2; ++i)
      slots[i] = packHalves(d, slots[2 * i], slots[2 * i + 1]);
    slots.resize(slots.size() / 2);
  }
  if (slots.size() == 2)
    slots[0] = d.compute([](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; },
                         slots[0], slots[1]);
  d.finish(d.result(0, d.type.bits), slots[0], d.type.bits);
}

void decodeUnpack(Decoder &d) {
  std::span<const Operand> parts = d.operand(0).asList();
  unsigned bits = d.type.bits / parts.size();
  Slot whole = d.source(1, d.type.bits);
  Handler extract = d.type.bits == 64
                        ? lanewise([](uint64_t a, uint32_t by) -> uint32_t { return a >> by; })
                        : lanewise([](uint32_t a, uint32_t by) { return a >> by; });
  for (size_t i = 0; i < parts.size(); ++i)
    d.emit(extract, {d.result(parts[i], bits), whole, d.constant(i * bits)});
}

void decodeMov(Decoder &d) {
  size_t parts = d.operand(0).asList().size() * d.operand(1).asList().size();
  if (parts == 1) {
    Slot value = d.source(1, d.type.bits);
    return d.finish(d.result(0, d.type.bits), value, d.type.bits);
  }
  if ((parts != 2 && parts != 4) || d.type.bits / parts < 16)
    return d.fail("expected two or four parts of 16 bits or more");
  d.operand(0).kind == Operand::List ? decodeUnpack(d) : decodePack(d);
}

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint32_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

uint32_t takeComparison(Decoder &d) {
  // In this order, a name's position plus one is its set.
  int index = d.takeOneOf(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (index < 0)
    index = d.takeOneOf({"lo", "", "ls", "hi", "", "hs"});
  if (index < 0)
    d.fail("expected a comparison");
  return index + 1;
}

template <typename T>
Handler comparison() {
  return lanewise([](T a, T b, uint32_t outcomes) -> bool {
    return outcomes & (a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered);
  });
}

Slot compare(Decoder &d, uint32_t outcomes, bool flush, bool high) {
  std::array<Slot, 2> sides = {d.source(1, d.type.bits), d.source(2, d.type.bits)};
  for (Slot &side : sides) {
    if (d.type.isHalf())
      side = widenHalf(d, d.type, side, high);
    if (flush)
      side = flushSubnormal(d, side);
  }
  Handler handler = d.type.bits == 64 ? comparison<double>() : comparison<float>();
  if (!d.type.isFloat())
    withIntegerType(d.type, [&]<typename T>(T) { handler = comparison<T>(); });
  Slot holds = d.temporary();
  d.emit(handler, {holds, sides[0], sides[1], d.constant(outcomes)});
  return holds;
}

} // namespace

bool decodeMove(Decoder &d) {
  if (d.opcode == "mov") {
    decodeMov(d);
    return true;
  }
  if (d.opcode != "selp")
    return false;
  unsigned bits = d.type.bits;
  d.emit(bits == 64 ? lanewise([](uint64_t a, uint64_t b, bool c) { return c ? a : b; })
                    : lanewise([](uint32_t a, uint32_t b, bool c) { return c ? a : b; }),
         {d.result(0, bits), d.source(1, bits), d.source(2, bits), d.source(3, 1)});
  return true;
}

bool decodeComparison(Decoder &d) {
  if (d.opcode != "setp")
    return false;
  uint32_t outcomes = takeComparison(d);
  bool flush = !d.type.isHalf() && d.take("ftz");
  std::span<const Operand> results = d.list(0, d.type.packed ? 2 : 1);
  for (size_t i = 0; i < results.size(); ++i) {
    Slot into = d.result(results[i], 1);
    d.finish(into, compare(d, outcomes, flush, i == 1), 1);
  }
  return true;
}

} // namespace meshfuse::emulator::ptx
