// cvt between numbers, and cvta between address spaces.

#include "PTX/Decoder.h"

#include <algorithm>
#include <limits>

namespace meshfuse::emulator::ptx {
namespace {

template <typename T>
Handler roundingToWhole(int mode) {
  const std::array handlers = {
      lanewise([](T a) { return std::nearbyint(a); }), lanewise([](T a) { return std::trunc(a); }),
      lanewise([](T a) { return std::floor(a); }), lanewise([](T a) { return std::ceil(a); })};
  return handlers[mode];
}

/// Out of range, a conversion gives the nearest integer that there is.
template <typename T>
T clampToInteger(double a, uint64_t ofNaN) {
  using Limits = std::numeric_limits<T>;
  if (a != a)
    return static_cast<T>(ofNaN);
  if (a >= static_cast<double>(Limits::max()))
    return Limits::max();
  return a <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<T>(a);
}

Slot apply(Decoder &d, Handler handler, Slot value, std::optional<int> rounding = std::nullopt) {
  std::array slots = {d.temporary(), value};
  d.emitRounded(rounding, handler, slots);
  return slots[0];
}

Slot toDouble(Decoder &d, Slot single) {
  return d.compute([](float a) -> double { return a; }, single);
}

Slot doubleToHalf(Decoder &d, Type to, Slot value) {
  d.take("rn");
  return narrowToHalf(d, to, d.compute([](double a) { return roundToOdd(a); }, value));
}

Slot convertInteger(Decoder &d, Type to, Type from, Slot value) {
  withIntegerType(from, [&]<typename From>(From) {
    if (to.isHalf())
      value = doubleToHalf(d, to, d.compute([](From a) -> double { return a; }, value));
    else if (to.isFloat())
      value = apply(d,
                    to.bits == 64 ? lanewise([](From a) -> double { return a; })
                                  : lanewise([](From a) -> float { return a; }),
                    value, d.takeRounding());
    else if (to.bits == 64)
      value = d.compute([](From a) -> uint64_t { return a; }, value);
    else
      value = d.compute([](From a) -> uint32_t { return a; }, value);
  });
  // A wider register gets zeros above an unsigned result.
  if (!to.isFloat() && to.bits < d.operand(0).bits && to.bits < 32)
    value = d.compute([](uint32_t a, uint32_t mask) { return a & mask; }, value,
                      d.constant((1U << to.bits) - 1));
  return value;
}

Slot convertFloat(Decoder &d, Type to, Type from, Slot value) {
  bool isDouble = from.bits == 64;
  bool flush = d.take("ftz");
  if (from.isHalf())
    value = widenHalf(d, from, value);
  if (flush && !isDouble)
    value = flushSubnormal(d, value);
  int whole = d.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  if (whole >= 0)
    value =
        apply(d, isDouble ? roundingToWhole<double>(whole) : roundingToWhole<float>(whole), value);
  if (!to.isFloat()) {
    if (whole < 0)
      d.fail("expected an integer rounding mode");
    d.take("sat");
    Slot ofNaN = d.constant(isDouble || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0, 64);
    value = isDouble ? value : toDouble(d, value);
    withIntegerType(to, [&]<typename To>(To) {
      value =
          d.compute([](double a, uint64_t b) { return clampToInteger<To>(a, b); }, value, ofNaN);
    });
    return value;
  }
  if (to.bits == 64)
    return isDouble ? value : toDouble(d, value);
  if (isDouble && to.isHalf())
    return doubleToHalf(d, to, value);
  if (isDouble)
    value = apply(d, lanewise([](double a) -> float { return a; }), value, d.takeRounding());
  if (isDouble && flush)
    value = flushSubnormal(d, value);
  if (d.take("sat"))
    value = saturate(d, value);
  d.take("rn");
  return to.isHalf() ? narrowToHalf(d, to, value) : value;
}

void decodeCvt(Decoder &d) {
  if (d.types.size() != 2)
    return d.fail("expected two types that the emulator knows");
  Type to = d.types[0];
  Type from = d.types[1];
  Slot into = d.looseResult(d.operand(0), to);
  if (to.packed) {
    d.take("rn");
    Slot high = narrowToHalf(d, to, d.source(1, 32));
    return d.finish(into, packHalves(d, narrowToHalf(d, to, d.source(2, 32)), high), 32);
  }
  Slot value = d.looseSource(d.operand(1), from.bits);
  d.finish(into,
           from.isFloat() ? convertFloat(d, to, from, value) : convertInteger(d, to, from, value),
           to.bits);
}

void decodeCvta(Decoder &d) {
  bool fromGeneric = d.take("to");
  Space space = takeSpace(d);
  if (space == Space::Generic || space == Space::Param)
    return d.fail("the emulator does not know this space");
  uint64_t window = space == Space::Shared ? sharedWindow : space == Space::Local ? localWindow : 0;
  d.assign(
      d.result(0, 64), [](uint64_t a, uint64_t b) { return a + b; }, d.source(1, 64),
      d.constant(fromGeneric ? -window : window, 64));
}

} // namespace

Slot widenHalf(Decoder &d, Type type, Slot halves, bool high) {
  if (high)
    halves = d.compute([](uint32_t a) { return a >> 16; }, halves);
  return apply(d,
               type.kind == Type::BFloat ? lanewise([](BFloat16 a) { return float(a); })
                                         : lanewise([](Float16 a) { return float(a); }),
               halves);
}

Slot narrowToHalf(Decoder &d, Type type, Slot single) {
  return apply(d,
               type.kind == Type::BFloat ? lanewise([](float a) { return BFloat16(a); })
                                         : lanewise([](float a) { return Float16(a); }),
               single);
}

Slot packHalves(Decoder &d, Slot low, Slot high) {
  return d.compute([](uint32_t a, uint32_t b) { return (a & 0xffff) | b << 16; }, low, high);
}

bool decodeConversion(Decoder &d) {
  if (d.opcode == "cvt")
    decodeCvt(d);
  else if (d.opcode == "cvta")
    decodeCvta(d);
  else
    return false;
  return true;
}

} // namespace meshfuse::emulator::ptx
