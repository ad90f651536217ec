// Floating-point arithmetic. Halves are computed as doubles and rounded once. The approximate
// instructions are more exact than on hardware, but for those whose few bits the manual states.

#include "PTX/Decoder.h"

#include <algorithm>
#include <limits>

namespace meshfuse::emulator::ptx {
namespace {

struct Operation {
  unsigned arity;
  Handler single;
  Handler twice;
};

template <typename F>
Operation unary(F) {
  return {1, lanewise([](float a) -> float { return F()(a); }),
          lanewise([](double a) -> double { return F()(a); })};
}

template <typename F>
Operation binary(F) {
  return {2, lanewise([](float a, float b) -> float { return F()(a, b); }),
          lanewise([](double a, double b) -> double { return F()(a, b); })};
}

/// Passes over a NaN, and orders -0 before +0.
template <typename T>
T minimum(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T unlessNaN(T a, T b, T value) {
  return std::isnan(a) || std::isnan(b) ? std::numeric_limits<T>::quiet_NaN() : value;
}

float flushed(float a) {
  return std::abs(a) < std::numeric_limits<float>::min() ? std::copysign(0.0F, a) : a;
}

/// Rounds away the low `bits` of the significand.
float coarsened(float a, unsigned bits) {
  return a != a ? a : fromCell<float>((toCell(a) + (1U << (bits - 1))) >> bits << bits);
}

std::optional<Operation> findExtremum(Decoder &d) {
  bool keepsNaN = d.take("NaN");
  if (d.opcode == "min")
    return keepsNaN ? binary([](auto a, auto b) { return unlessNaN(a, b, minimum(a, b)); })
                    : binary([](auto a, auto b) { return minimum(a, b); });
  return keepsNaN ? binary([](auto a, auto b) { return unlessNaN(a, b, -minimum(-a, -b)); })
                  : binary([](auto a, auto b) { return -minimum(-a, -b); });
}

std::optional<Operation> findApproximation(std::string_view op) {
  if (op == "div")
    return binary([](auto a, auto b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; });
  if (op == "rsqrt")
    return unary([](auto a) { return 1 / std::sqrt(a); });
  if (op == "ex2")
    return unary([](auto a) { return std::exp2(a); });
  if (op == "lg2")
    return unary([](auto a) { return std::log2(a); });
  if (op == "sin")
    return unary([](auto a) { return std::sin(a); });
  if (op == "cos")
    return unary([](auto a) { return std::cos(a); });
  if (op == "tanh")
    return unary([](auto a) { return coarsened(std::tanh(a), 12); });
  return std::nullopt;
}

std::optional<Operation> findOperation(Decoder &d) {
  std::string_view op = d.opcode;
  if (op == "add")
    return binary([](auto a, auto b) { return a + b; });
  if (op == "sub")
    return binary([](auto a, auto b) { return a - b; });
  if (op == "mul")
    return binary([](auto a, auto b) { return a * b; });
  if (op == "fma" || op == "mad")
    return Operation{3, lanewise([](float a, float b, float c) { return std::fma(a, b, c); }),
                     lanewise([](double a, double b, double c) { return std::fma(a, b, c); })};
  if (op == "neg")
    return unary([](auto a) { return -a; });
  if (op == "abs")
    return unary([](auto a) { return std::abs(a); });
  if (op == "copysign")
    return binary([](auto sign, auto magnitude) { return std::copysign(magnitude, sign); });
  if (op == "min" || op == "max")
    return findExtremum(d);
  bool approximate = d.take("approx");
  if (op == "rcp")
    return unary([](auto a) { return 1 / a; });
  if (op == "sqrt")
    return unary([](auto a) { return std::sqrt(a); });
  if (approximate)
    return findApproximation(op);
  d.take("full");
  return op == "div" ? std::optional(binary([](auto a, auto b) { return a / b; })) : std::nullopt;
}

Slot emitWide(Decoder &d, const Operation &operation) {
  bool single = d.type.bits == 32;
  bool flush = d.take("ftz");
  std::array<Slot, 4> slots;
  for (unsigned i = 1; i <= operation.arity; ++i) {
    slots[i] = d.source(i, d.type.bits);
    if (flush && single)
      slots[i] = flushSubnormal(d, slots[i]);
  }
  Slot value = slots[0] = d.temporary();
  d.emitRounded(d.takeRounding(), single ? operation.single : operation.twice, slots);
  // On doubles only rcp.approx and rsqrt.approx take .ftz, and give just the upper word.
  if (flush)
    value = single ? flushSubnormal(d, value)
                   : d.compute([](uint64_t a) { return a >> 32 << 32; }, value);
  return single && d.take("sat") ? saturate(d, value) : value;
}

Slot emitHalves(Decoder &d, const Operation &operation) {
  d.take("rn");
  bool flush = d.type.kind == Type::BFloat && d.take("ftz");
  bool saturates = d.take("sat");
  auto emitHalf = [&](bool high) {
    std::array<Slot, 4> slots = {d.temporary()};
    for (unsigned i = 1; i <= operation.arity; ++i)
      slots[i] = d.compute([](float a) -> double { return a; },
                           widenHalf(d, d.type, d.source(i, d.type.bits), high));
    d.emit(operation.twice, slots);
    Slot value = d.compute([](double a) { return roundToOdd(a); }, slots[0]);
    value = flush ? flushSubnormal(d, value) : value;
    return narrowToHalf(d, d.type, saturates ? saturate(d, value) : value);
  };
  Slot low = emitHalf(false);
  return d.type.packed ? packHalves(d, low, emitHalf(true)) : low;
}

} // namespace

Slot flushSubnormal(Decoder &d, Slot single) {
  return d.compute([](float a) { return flushed(a); }, single);
}

Slot saturate(Decoder &d, Slot single) {
  return d.compute([](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }, single);
}

bool decodeFloat(Decoder &d) {
  if (d.types.size() != 1 || !d.type.isFloat())
    return false;
  std::optional<Operation> operation = findOperation(d);
  if (!operation)
    return false;
  Slot into = d.result(0, d.type.bits);
  d.finish(into, d.type.isHalf() ? emitHalves(d, *operation) : emitWide(d, *operation),
           d.type.bits);
  return true;
}

} // namespace meshfuse::emulator::ptx
