// Turns PTX statements into instructions. One statement may become several: a half-precision sum,
// say, is two widenings, a sum and a rounding. Each family of opcodes takes the modifiers that it
// implements, and a statement with any left over is refused.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_DECODER_H
#define MESHFUSE_TEST_EMULATOR_PTX_DECODER_H

#include "PTX/Lexer.h"
#include "PTX/Warp.h"

#include <unordered_map>

namespace meshfuse::emulator::ptx {

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat };
  Kind kind = Bits;
  /// 1 for a predicate.
  unsigned bits = 0;
  /// Two values of 16 bits.
  bool packed = false;

  bool isFloat() const { return kind >= Float; }
  bool isHalf() const { return isFloat() && (bits == 16 || packed); }
  /// `name` has no dot.
  static std::optional<Type> parse(std::string_view name);
};

struct Operand {
  enum Kind : uint8_t { Register, Immediate, Variable, Sink, List };
  Kind kind = Sink;
  /// A register's place and width.
  Slot slot;
  unsigned bits = 0;
  bool negated = false;
  /// An immediate's value, or a variable's address in `space`.
  Literal value;
  Space space = Space::Generic;
  /// Whether it is written [base+offset].
  bool bracketed = false;
  int64_t offset = 0;
  /// Of {a, b} or a|b.
  std::vector<Operand> elements;

  std::span<const Operand> asList() const {
    return kind == List ? std::span(elements) : std::span(this, 1);
  }
};

struct Statement {
  /// With its modifiers.
  std::string_view name;
  std::vector<Operand> operands;
  /// The line and the guard.
  Instruction common;
};

/// Calls `visit` with a zero of the C++ type that stands for an integer `type`.
template <typename Visit>
void withIntegerType(Type type, Visit visit) {
  bool isSigned = type.kind == Type::Signed;
  if (type.bits == 64)
    isSigned ? visit(int64_t{}) : visit(uint64_t{});
  else if (type.bits == 32)
    isSigned ? visit(int32_t{}) : visit(uint32_t{});
  else if (type.bits == 16)
    isSigned ? visit(int16_t{}) : visit(uint16_t{});
  else
    isSigned ? visit(int8_t{}) : visit(uint8_t{});
}

class Decoder {
public:
  explicit Decoder(Kernel &kernel) : kernel(kernel) {}

  /// Appends the statement's instructions to the kernel.
  Status decode(const Statement &statement);
  Slot newRegister(unsigned bits);

  // The rest serves the families of opcodes. After `fail` they may carry on with what they get.

  Kernel &kernel;
  std::string_view opcode;
  /// The statement's type modifiers, in order, and the last of them.
  std::vector<Type> types;
  Type type;

  void fail(const std::string &why);
  bool take(std::string_view modifier);
  /// The position in `choices` of the modifier that was there, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  /// One of rn, rz, rm and rp, as <cfenv> names it.
  std::optional<int> takeRounding();

  size_t operandCount() const { return statement->operands.size(); }
  const Operand &operand(size_t index);
  /// The elements of an operand that must have `count`.
  std::span<const Operand> list(size_t index, size_t count);
  Slot constant(uint64_t value, unsigned bits = 32);
  Slot source(const Operand &operand, unsigned bits);
  Slot source(size_t index, unsigned bits) { return source(operand(index), bits); }
  Slot result(const Operand &operand, unsigned bits);
  Slot result(size_t index, unsigned bits) { return result(operand(index), bits); }
  /// Loads, stores and conversions may use a register that is wider than their type.
  Slot looseSource(const Operand &operand, unsigned bits);
  Slot looseResult(const Operand &operand, Type type);
  /// The base of an operand in brackets.
  Slot address(size_t index);
  /// A register that lasts for this statement.
  Slot temporary();
  Slot carryFlag();

  Instruction &emit(Handler handler, std::span<const Slot> operands);
  Instruction &emit(Handler handler, std::initializer_list<Slot> operands) {
    return emit(handler, std::span(operands));
  }
  /// Emits `handler`, to run under a rounding mode of <cfenv>.
  void emitRounded(std::optional<int> rounding, Handler handler, std::span<const Slot> operands);

  template <typename Function, typename... Slots>
  void assign(Slot into, Function function, Slots... sources) {
    emit(lanewise(function), {into, sources...});
  }
  template <typename Function, typename... Slots>
  Slot compute(Function function, Slots... sources) {
    Slot into = temporary();
    assign(into, function, sources...);
    return into;
  }
  /// Emits the statement as a function of its operands, whose widths the signature gives.
  template <typename Function>
  void map(Function function) {
    map(lanewise(function), Lanewise<Function>::operandBits);
  }
  /// Makes the last instruction write `into`, if it computed `value`; otherwise copies.
  void finish(Slot into, Slot value, unsigned bits);

private:
  void map(Handler handler, std::span<const unsigned> bits);
  void splitName();

  const Statement *statement = nullptr;
  std::vector<std::string_view> modifiers;
  std::optional<std::string> failure;
  size_t operandsUsed = 0;
  /// Extensions into registers that are wider than the statement's type.
  std::vector<Instruction> epilogue;
  std::vector<Slot> temporaries;
  size_t temporariesUsed = 0;
  std::optional<Slot> carry;
  std::array<std::unordered_map<uint64_t, Slot>, 2> constants;
};

/// The families. Each returns whether the opcode, with its type, is one of its own.
bool decodeMove(Decoder &decoder);
bool decodeComparison(Decoder &decoder);
bool decodeInteger(Decoder &decoder);
bool decodeFloat(Decoder &decoder);
bool decodeConversion(Decoder &decoder);
bool decodeMemory(Decoder &decoder);
bool decodeAtomic(Decoder &decoder);
bool decodeAsyncCopy(Decoder &decoder);
bool decodeWarpLevel(Decoder &decoder);
bool decodeMatrix(Decoder &decoder);

/// Steps that the floating-point families share. Each emits instructions and gives their result.
Slot flushSubnormal(Decoder &decoder, Slot single);
Slot saturate(Decoder &decoder, Slot single);
/// The float that is the low or the high half of `halves`.
Slot widenHalf(Decoder &decoder, Type type, Slot halves, bool high = false);
Slot narrowToHalf(Decoder &decoder, Type type, Slot single);
Slot packHalves(Decoder &decoder, Slot low, Slot high);
/// Takes a state space, and the modifiers that only concern caches and ordering.
Space takeSpace(Decoder &decoder);
/// Notes that `bytes` at a time may be accessed in `space`.
void noteAccess(Decoder &decoder, Space space, uint32_t bytes);

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_DECODER_H
