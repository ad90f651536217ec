// Integer arithmetic, logic and bit fields.

#include "PTX/Decoder.h"

#include <algorithm>
#include <limits>

namespace meshfuse::emulator::ptx {
namespace {

template <typename T>
constexpr unsigned widthOf = 8 * sizeof(T);

/// An integer twice as wide as `T`, with its sign.
template <typename T, typename Signed, typename Unsigned>
using WithSignOf = std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>;
template <typename T>
using Doubled =
    std::conditional_t<sizeof(T) == 2, WithSignOf<T, int32_t, uint32_t>,
                       std::conditional_t<sizeof(T) == 4, WithSignOf<T, int64_t, uint64_t>,
                                          WithSignOf<T, __int128_t, __uint128_t>>>;

template <typename T>
T highProduct(T a, T b) {
  return static_cast<Doubled<T>>(a) * b >> widthOf<T>;
}

/// Hardware does not trap on a zero divisor; its result is unspecified.
template <typename T>
T quotient(T a, T b) {
  if (b == 0)
    return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? -toCell(a) : a / b;
}

template <typename T>
T extractField(T a, uint32_t position, uint32_t length) {
  position &= 0xff;
  length &= 0xff;
  if (length == 0)
    return 0;
  if (position >= widthOf<T>)
    return std::is_signed_v<T> ? a >> (widthOf<T> - 1) : 0;
  unsigned top = std::min(position + length, widthOf<T>);
  return static_cast<T>(toCell(a) << (widthOf<T> - top)) >> (widthOf<T> - top + position);
}

template <typename U>
U insertField(U field, U base, uint32_t position, uint32_t length) {
  position &= 0xff;
  length &= 0xff;
  if (position >= widthOf<U>)
    return base;
  U mask = (length >= widthOf<U> ? ~U{0} : (U{1} << length) - 1) << position;
  return (base & ~mask) | (field << position & mask);
}

uint32_t permuteBytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    uint32_t selector = selectors >> 4 * i;
    uint32_t byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

template <typename T>
bool decodeProduct(Decoder &d) {
  using U = std::make_unsigned_t<T>;
  using C = Cell<T>;
  bool adds = d.opcode == "mad";
  if (d.take("lo")) {
    adds ? d.map([](U a, U b, U c) -> U { return C{a} * b + c; })
         : d.map([](U a, U b) -> U { return C{a} * b; });
  } else if (d.take("hi")) {
    adds ? d.map([](T a, T b, U c) -> U { return highProduct(a, b) + c; })
         : d.map([](T a, T b) { return highProduct(a, b); });
  } else if constexpr (sizeof(T) < 8) {
    using W = std::make_unsigned_t<Doubled<T>>;
    if (!d.take("wide"))
      return false;
    adds ? d.map([](T a, T b, W c) -> W { return Doubled<T>{a} * b + c; })
         : d.map([](T a, T b) -> W { return Doubled<T>{a} * b; });
  } else {
    return false;
  }
  return true;
}

/// Operations whose result depends on the sign.
template <typename T>
bool decodeArithmetic(Decoder &d) {
  std::string_view op = d.opcode;
  if (op == "mul" || op == "mad")
    return decodeProduct<T>(d);
  if (op == "div")
    d.map([](T a, T b) { return quotient(a, b); });
  else if (op == "rem")
    d.map([](T a, T b) -> T { return toCell(a) - toCell(quotient(a, b)) * toCell(b); });
  else if (op == "min" && !d.take("relu"))
    d.map([](T a, T b) { return std::min(a, b); });
  else if (op == "max" && !d.take("relu"))
    d.map([](T a, T b) { return std::max(a, b); });
  else if (op == "min")
    d.map([](T a, T b) { return std::max(std::min(a, b), T{0}); });
  else if (op == "max")
    d.map([](T a, T b) { return std::max(std::max(a, b), T{0}); });
  else if (op == "abs")
    d.map([](T a) -> T { return a > 0 ? toCell(a) : -toCell(a); });
  else if (op == "shr")
    d.map([](T a, uint32_t by) -> T {
      return by < widthOf<T> ? a >> by : std::is_signed_v<T> ? a >> (widthOf<T> - 1) : 0;
    });
  else if (op == "bfe")
    d.map([](T a, uint32_t at, uint32_t length) { return extractField(a, at, length); });
  else
    return false;
  return true;
}

template <typename U>
bool decodeLogic(Decoder &d) {
  if (d.opcode == "and")
    d.map([](U a, U b) -> U { return a & b; });
  else if (d.opcode == "or")
    d.map([](U a, U b) -> U { return a | b; });
  else if (d.opcode == "xor")
    d.map([](U a, U b) -> U { return a ^ b; });
  else if (d.opcode == "not")
    d.map([](U a) -> U { return a ^ std::numeric_limits<U>::max(); });
  else
    return false;
  return true;
}

/// Operations that are the same with and without a sign.
template <typename U>
bool decodeSignless(Decoder &d) {
  std::string_view op = d.opcode;
  if (op == "add")
    d.map([](U a, U b) -> U { return a + b; });
  else if (op == "sub")
    d.map([](U a, U b) -> U { return a - b; });
  else if (op == "neg")
    d.map([](U a) -> U { return -a; });
  else if (op == "shl")
    d.map([](U a, uint32_t by) -> U { return by < widthOf<U> ? Cell<U>{a} << by : 0; });
  else if (op == "popc")
    d.map([](U a) -> uint32_t { return std::popcount(a); });
  else if (op == "clz")
    d.map([](U a) -> uint32_t { return std::countl_zero(a); });
  else if (op == "brev")
    d.map([](U a) {
      U reversed = 0;
      for (unsigned bit = 0; bit < widthOf<U>; ++bit)
        reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  else if (op == "bfi")
    d.map([](U a, U b, uint32_t at, uint32_t length) { return insertField(a, b, at, length); });
  else
    return decodeLogic<U>(d);
  return true;
}

/// add.cc, addc, sub.cc, subc, mad.cc and madc, of which libdevice builds long integers.
template <typename U>
void decodeCarrying(Decoder &d, bool carriesOut) {
  constexpr unsigned bits = widthOf<U>;
  Slot a = d.source(1, bits);
  Slot b = d.source(2, bits);
  if (d.opcode.starts_with("mad")) {
    a = d.takeOneOf({"lo", "hi"}) == 0
            ? d.compute([](U x, U y) -> U { return x * y; }, a, b)
            : d.compute([](U x, U y) { return highProduct(x, y); }, a, b);
    b = d.source(3, bits);
  }
  Slot carry = d.opcode.ends_with('c') ? d.carryFlag() : d.constant(0);
  bool subtracts = d.opcode.starts_with("sub");
  Slot value = subtracts ? d.compute([](U x, U y, bool c) -> U { return x - y - c; }, a, b, carry)
                         : d.compute([](U x, U y, bool c) -> U { return x + y + c; }, a, b, carry);
  if (carriesOut)
    d.emit(subtracts ? lanewise([](U x, U y, bool c) { return c ? x <= y : x < y; })
                     : lanewise([](U x, U y, bool c) { return c ? x >= ~y : x > ~y; }),
           {d.carryFlag(), a, b, carry});
  d.finish(d.result(0, bits), value, bits);
}

template <typename T, typename Function>
void mapPairs(Decoder &d, Function) {
  d.map([](uint32_t a, uint32_t b) -> uint32_t {
    auto part = [&](unsigned at) -> uint16_t { return Function()(T(a >> at), T(b >> at)); };
    return part(0) | uint32_t{part(16)} << 16;
  });
}

template <typename T>
bool decodePairs(Decoder &d) {
  if (d.opcode == "add")
    mapPairs<T>(d, std::plus());
  else if (d.opcode == "min")
    mapPairs<T>(d, std::ranges::min);
  else if (d.opcode == "max")
    mapPairs<T>(d, std::ranges::max);
  else
    return false;
  return true;
}

void decodeFunnelShift(Decoder &d) {
  int direction = d.takeOneOf({"l", "r"});
  int mode = d.takeOneOf({"wrap", "clamp"});
  if (direction < 0 || mode < 0)
    return d.fail("expected a direction and a mode");
  Slot by = d.source(3, 32);
  by = mode == 0 ? d.compute([](uint32_t n) { return n & 31; }, by)
                 : d.compute([](uint32_t n) { return std::min(n, 32U); }, by);
  if (direction == 0)
    by = d.compute([](uint32_t n) { return 32 - n; }, by);
  d.assign(
      d.result(0, 32),
      [](uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
        return (uint64_t{high} << 32 | low) >> (n & 63);
      },
      d.source(1, 32), d.source(2, 32), by);
}

} // namespace

bool decodeInteger(Decoder &d) {
  if (d.types.size() != 1 || d.type.isFloat())
    return false;
  if (d.type.bits == 1)
    return decodeLogic<bool>(d);
  if (d.type.packed)
    return d.type.kind == Type::Signed ? decodePairs<int16_t>(d) : decodePairs<uint16_t>(d);
  bool known = true;
  if (d.opcode == "prmt") {
    d.map([](uint32_t a, uint32_t b, uint32_t c) { return permuteBytes(a, b, c); });
  } else if (d.opcode == "shf") {
    decodeFunnelShift(d);
  } else if (bool out = d.take("cc");
             out || d.opcode == "addc" || d.opcode == "subc" || d.opcode == "madc") {
    known = d.type.kind != Type::Signed || !d.opcode.starts_with("mad");
    d.type.bits == 64 ? decodeCarrying<uint64_t>(d, out) : decodeCarrying<uint32_t>(d, out);
  } else {
    withIntegerType(d.type, [&]<typename T>(T) {
      if constexpr (sizeof(T) > 1)
        known = decodeSignless<std::make_unsigned_t<T>>(d) || decodeArithmetic<T>(d);
      else
        known = false;
    });
  }
  return known;
}

} // namespace meshfuse::emulator::ptx
