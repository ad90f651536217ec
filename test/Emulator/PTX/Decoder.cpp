#include "PTX/Decoder.h"

#include <algorithm>
#include <cfenv>

namespace meshfuse::emulator::ptx {
namespace {

void setRounding(Warp &, const Instruction &instruction, LaneMask) {
  std::fesetround(static_cast<int>(instruction.offset));
}

/// A literal's bits as an operand of the given width.
uint64_t bitsAs(Literal literal, unsigned bits) {
  if (literal.kind == Literal::Double && bits == 32)
    return toCell(static_cast<float>(fromCell<double>(literal.bits)));
  if (literal.kind == Literal::Float && bits == 64)
    return toCell<double>(fromCell<float>(literal.bits));
  return bits == 1 ? literal.bits != 0 : literal.bits;
}

} // namespace

std::optional<Type> Type::parse(std::string_view name) {
  static const std::unordered_map<std::string_view, Type> known = {{"pred", {Bits, 1}},
                                                                   {"b8", {Bits, 8}},
                                                                   {"b16", {Bits, 16}},
                                                                   {"b32", {Bits, 32}},
                                                                   {"b64", {Bits, 64}},
                                                                   {"u8", {Unsigned, 8}},
                                                                   {"u16", {Unsigned, 16}},
                                                                   {"u32", {Unsigned, 32}},
                                                                   {"u64", {Unsigned, 64}},
                                                                   {"s8", {Signed, 8}},
                                                                   {"s16", {Signed, 16}},
                                                                   {"s32", {Signed, 32}},
                                                                   {"s64", {Signed, 64}},
                                                                   {"f16", {Float, 16}},
                                                                   {"f32", {Float, 32}},
                                                                   {"f64", {Float, 64}},
                                                                   {"f16x2", {Float, 32, true}},
                                                                   {"bf16", {BFloat, 16}},
                                                                   {"bf16x2", {BFloat, 32, true}},
                                                                   {"s16x2", {Signed, 32, true}},
                                                                   {"u16x2", {Unsigned, 32, true}}};
  auto found = known.find(name);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

Status Decoder::decode(const Statement &next) {
  statement = &next;
  operandsUsed = temporariesUsed = 0;
  splitName();
  constexpr std::array families = {decodeMove,    decodeComparison, decodeConversion, decodeMemory,
                                   decodeAtomic,  decodeAsyncCopy,  decodeWarpLevel,  decodeMatrix,
                                   decodeInteger, decodeFloat};
  if (std::ranges::none_of(families, [&](auto family) { return family(*this); }))
    fail("the emulator does not know this instruction");
  if (!modifiers.empty())
    fail(concat("the emulator does not know the modifier .", modifiers.front(), " here"));
  if (operandsUsed < operandCount())
    fail("too many operands");
  if (failure)
    return Error("line ", next.common.line, ": ", next.name, ": ", *failure);
  kernel.code.insert(kernel.code.end(), epilogue.begin(), epilogue.end());
  epilogue.clear();
  return {};
}

void Decoder::splitName() {
  std::string_view rest = statement->name;
  modifiers.clear();
  types.clear();
  opcode = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(opcode.size()); !rest.empty();) {
    std::string_view part = rest.substr(1, rest.find('.', 1) - 1);
    rest.remove_prefix(part.size() + 1);
    if (std::optional<Type> parsed = Type::parse(part))
      types.push_back(*parsed);
    else
      modifiers.push_back(part);
  }
  type = types.empty() ? Type() : types.back();
}

Slot Decoder::newRegister(unsigned bits) {
  Slot slot = {kernel.registerBytes, false, bits == 64};
  kernel.registerBytes += warpSize * (bits == 64 ? 8 : 4);
  return slot;
}

void Decoder::fail(const std::string &why) {
  if (!failure)
    failure = why;
}

bool Decoder::take(std::string_view modifier) { return std::erase(modifiers, modifier) != 0; }

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  const auto *found = std::ranges::find_if(choices, [&](auto choice) { return take(choice); });
  return found == choices.end() ? -1 : static_cast<int>(found - choices.begin());
}

std::optional<int> Decoder::takeRounding() {
  constexpr std::array modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  int index = takeOneOf({"rn", "rz", "rm", "rp"});
  return index < 0 ? std::nullopt : std::optional(modes[index]);
}

const Operand &Decoder::operand(size_t index) {
  static const Operand missing;
  operandsUsed = std::max(operandsUsed, index + 1);
  if (index < operandCount())
    return statement->operands[index];
  fail("too few operands");
  return missing;
}

std::span<const Operand> Decoder::list(size_t index, size_t count) {
  std::span<const Operand> elements = operand(index).asList();
  if (elements.size() == count)
    return elements;
  fail(concat("operand ", index, " must have ", count, " elements"));
  return {};
}

Slot Decoder::constant(uint64_t value, unsigned bits) {
  bool wide = bits == 64;
  auto [place, fresh] = constants[wide].try_emplace(
      value, Slot{static_cast<uint32_t>(kernel.constants.size()), true, wide});
  if (fresh) {
    size_t width = wide ? 8 : 4;
    kernel.constants.resize(kernel.constants.size() + warpSize * width);
    for (unsigned lane = 0; lane < warpSize; ++lane)
      std::memcpy(&kernel.constants[place->second.offset + lane * width], &value, width);
  }
  return place->second;
}

Slot Decoder::source(const Operand &operand, unsigned bits) {
  if (operand.kind == Operand::Immediate || operand.kind == Operand::Variable)
    return constant(bitsAs(operand.value, bits) + (operand.bracketed ? 0 : operand.offset), bits);
  if (operand.kind != Operand::Register || operand.bits != bits)
    fail(concat("expected a register of ", bits, " bits"));
  return operand.negated ? compute([](bool a) { return !a; }, operand.slot) : operand.slot;
}

Slot Decoder::result(const Operand &operand, unsigned bits) {
  if (operand.kind == Operand::Sink)
    return temporary();
  if (operand.kind != Operand::Register || operand.bits != bits)
    fail(concat("expected a register of ", bits, " bits for the result"));
  return operand.slot;
}

Slot Decoder::looseSource(const Operand &operand, unsigned bits) {
  Slot slot = source(operand, std::max(bits, operand.bits));
  return slot.wide && bits < 64 ? compute([](uint64_t a) -> uint32_t { return a; }, slot) : slot;
}

Slot Decoder::looseResult(const Operand &operand, Type type) {
  Slot slot = result(operand, std::max(type.bits, operand.bits));
  if (operand.bits <= type.bits || (!slot.wide && type.kind != Type::Signed))
    return slot;
  Instruction &extension = epilogue.emplace_back(statement->common);
  extension.operands = {slot, temporary()};
  withIntegerType(type, [&]<typename T>(T) {
    extension.run = slot.wide ? lanewise([](T a) -> uint64_t { return a; })
                              : lanewise([](T a) -> uint32_t { return a; });
  });
  return extension.operands[1];
}

Slot Decoder::address(size_t index) {
  const Operand &place = operand(index);
  if (!place.bracketed)
    fail("expected an address in brackets");
  return source(place, place.bits == 32 ? 32 : 64);
}

Slot Decoder::temporary() {
  if (temporariesUsed == temporaries.size())
    temporaries.push_back(newRegister(64));
  return temporaries[temporariesUsed++];
}

Slot Decoder::carryFlag() {
  if (!carry)
    carry = newRegister(1);
  return *carry;
}

Instruction &Decoder::emit(Handler handler, std::span<const Slot> operands) {
  Instruction &instruction = kernel.code.emplace_back(statement->common);
  instruction.run = handler;
  std::ranges::copy(operands, instruction.operands.begin());
  return instruction;
}

void Decoder::emitRounded(std::optional<int> rounding, Handler handler,
                          std::span<const Slot> operands) {
  bool directed = rounding && *rounding != FE_TONEAREST;
  if (directed)
    emit(setRounding, {}).offset = *rounding;
  emit(handler, operands);
  if (directed)
    emit(setRounding, {}).offset = FE_TONEAREST;
}

void Decoder::map(Handler handler, std::span<const unsigned> bits) {
  std::array<Slot, 5> slots = {result(0, bits[0])};
  for (size_t i = 1; i < bits.size(); ++i)
    slots[i] = source(i, bits[i]);
  emit(handler, slots);
}

void Decoder::finish(Slot into, Slot value, unsigned bits) {
  bool justComputed = temporariesUsed > 0 && !value.constant && !kernel.code.empty() &&
                      value.offset == temporaries[temporariesUsed - 1].offset &&
                      kernel.code.back().operands[0].offset == value.offset &&
                      kernel.code.back().run != setRounding;
  if (justComputed)
    kernel.code.back().operands[0] = into;
  else if (bits == 64)
    assign(into, [](uint64_t a) { return a; }, value);
  else
    assign(into, [](uint32_t a) { return a; }, value);
}

} // namespace meshfuse::emulator::ptx
