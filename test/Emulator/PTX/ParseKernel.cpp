// Reads the body of a kernel: its names, operands and control flow. A call is inlined by reading
// the callee's body in its place, with the parameters bound to the caller's.

#include "PTX/Declaration.h"

#include <algorithm>
#include <charconv>

namespace meshfuse::emulator::ptx {
namespace {

constexpr unsigned maxCallDepth = 16;

Operand variableAt(Space space, uint64_t address) {
  return {.kind = Operand::Variable, .value = {Literal::Integer, address}, .space = space};
}

struct Scope {
  /// Registers declared as %r<count>, which get their slots as they are met.
  struct Range {
    unsigned bits;
    uint32_t count;
  };
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, Range> ranges;
};

/// What the kernel and the functions inlined into it have in common.
class KernelScope {
public:
  KernelScope(const ModuleScope &module, Kernel &kernel)
      : module(module), kernel(kernel), decoder(kernel) {}

  Operand newRegister(unsigned bits) {
    return {.kind = Operand::Register, .slot = decoder.newRegister(bits), .bits = bits};
  }

  Operand newShared(const Declaration &declaration) {
    // All unsized arrays are the one block of dynamic shared memory.
    auto dynamic = std::ranges::find(kernel.shared, true, &SharedVariable::dynamic);
    if (declaration.unsized && dynamic != kernel.shared.end())
      return variableAt(Space::Shared, dynamic->address);
    uint32_t address =
        ((kernel.shared.size() + 1) << SharedVariable::spacingShift) + declaration.alignment;
    kernel.shared.push_back({address, declaration.bytes, declaration.unsized});
    place(declaration, kernel.staticSharedBytes);
    return variableAt(Space::Shared, address);
  }

  /// A variable of the module, or a special register.
  std::optional<Operand> find(std::string_view name) {
    if (auto known = names.find(name); known != names.end())
      return known->second;
    if (auto global = module.globals.find(name); global != module.globals.end())
      return variableAt(Space::Global, global->second);
    if (auto shared = module.shared.find(name); shared != module.shared.end())
      return names[name] = newShared(shared->second);
    return newSpecial(name);
  }

  const ModuleScope &module;
  Kernel &kernel;
  Decoder decoder;

private:
  std::optional<Operand> newSpecial(std::string_view name) {
    constexpr std::array<std::string_view, 7> kinds = {
        "%tid", "%ntid", "%ctaid", "%nctaid", "%laneid", "%warpid", "%dynamic_smem_size"};
    bool hasAxis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
    auto kind = std::ranges::find(kinds, name.substr(0, name.size() - 2 * hasAxis)) - kinds.begin();
    if (kind == kinds.size() || hasAxis != (kind < SpecialRegister::Lane))
      return std::nullopt;
    Operand special = newRegister(32);
    kernel.specials.push_back({static_cast<SpecialRegister::Kind>(kind),
                               hasAxis ? static_cast<unsigned>(name.back() - 'x') : 0,
                               special.slot});
    return names[name] = special;
  }

  std::unordered_map<std::string_view, Operand> names;
};

class BodyParser {
public:
  BodyParser(KernelScope &outer, Cursor body, Scope parameters, unsigned depth)
      : outer(outer), code(outer.kernel.code), cursor(body), scopes{std::move(parameters)},
        depth(depth) {}

  Status parse() {
    do
      MF_TRY(parseItem());
    while (scopes.size() > 1);
    labels[endLabel] = code.size();
    for (auto [index, label] : branches) {
      auto target = labels.find(label);
      if (target == labels.end())
        return Error("line ", code[index].line, ": there is no label ", label);
      code[index].offset = static_cast<int64_t>(target->second);
    }
    return {};
  }

private:
  static constexpr std::string_view endLabel = "the end";

  Status parseItem() {
    if (cursor.accept("{")) {
      scopes.emplace_back();
    } else if (cursor.accept("}")) {
      scopes.pop_back();
    } else if (cursor.accept(".pragma")) {
      cursor.next();
      return cursor.expect(";");
    } else if (cursor.accept(".reg")) {
      return parseRegisters();
    } else {
      return cursor.peek().starts_with('.') ? parseVariable() : parseStatement();
    }
    return {};
  }

  Status parseRegisters() {
    std::optional<Type> type = Type::parse(cursor.next().substr(1));
    if (!type)
      return cursor.error("the emulator does not know this type of register");
    do {
      std::string_view name = cursor.next();
      if (cursor.accept("<")) {
        MF_ASSIGN(uint32_t count, cursor.count());
        scopes.back().ranges[name] = {type->bits, count};
        MF_TRY(cursor.expect(">"));
      } else {
        scopes.back().names[name] = outer.newRegister(type->bits);
      }
    } while (cursor.accept(","));
    return cursor.expect(";");
  }

  Status parseVariable() {
    std::string_view space = cursor.next();
    if (space != ".shared" && space != ".local" && space != ".param")
      return cursor.error(concat("the emulator does not know the directive '", space, "'"));
    MF_ASSIGN(Declaration variable, parseDeclaration(cursor));
    // The parameters of a call live in local memory.
    scopes.back().names[variable.name] =
        space == ".shared" ? outer.newShared(variable)
                           : variableAt(Space::Local, place(variable, outer.kernel.localBytes));
    return cursor.expect(";");
  }

  Expected<Operand> parseName() {
    std::string_view name = cursor.next();
    std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    uint32_t number = UINT32_MAX;
    std::from_chars(name.data() + stem.size(), name.data() + name.size(), number);
    for (size_t depth = scopes.size(); depth-- > 0;) {
      auto *scope = &scopes[depth];
      if (auto known = scope->names.find(name); known != scope->names.end())
        return known->second;
      auto range = scope->ranges.find(stem);
      if (range != scope->ranges.end() && number < range->second.count)
        return scope->names[name] = outer.newRegister(range->second.bits);
    }
    if (std::optional<Operand> found = outer.find(name))
      return *found;
    return cursor.error(concat("'", name, "' is not declared"));
  }

  Expected<Operand> parseScalar() {
    if (cursor.accept("_"))
      return Operand();
    if (cursor.atLiteral()) {
      MF_ASSIGN(Literal value, cursor.literal());
      return Operand{.kind = Operand::Immediate, .value = value};
    }
    bool negated = cursor.accept("!");
    MF_ASSIGN(Operand operand, parseName());
    operand.negated = negated;
    if (cursor.accept("+") || cursor.peek() == "-") {
      MF_ASSIGN(Literal offset, cursor.literal());
      operand.offset = static_cast<int64_t>(offset.bits);
    }
    return operand;
  }

  Expected<Operand> parseList(std::string_view close) {
    Operand list = {.kind = Operand::List};
    while (!cursor.accept(close)) {
      if (!list.elements.empty())
        MF_TRY(cursor.expect(","));
      MF_ASSIGN(list.elements.emplace_back(), parseScalar());
    }
    return list;
  }

  Expected<Operand> parseOperand() {
    if (cursor.accept("{"))
      return parseList("}");
    bool bracketed = cursor.accept("[");
    MF_ASSIGN(Operand operand, parseScalar());
    operand.bracketed = bracketed;
    if (bracketed)
      MF_TRY(cursor.expect("]"));
    if (!cursor.accept("|"))
      return operand;
    MF_ASSIGN(Operand second, parseScalar());
    return Operand{.kind = Operand::List, .elements = {operand, second}};
  }

  Status parseStatement() {
    Statement statement = {.common = {.line = cursor.line()}};
    if (cursor.accept("@")) {
      MF_ASSIGN(Operand guard, parseScalar());
      if (guard.bits != 1)
        return cursor.error("a guard must be a predicate");
      statement.common.guarded = true;
      statement.common.guardNegated = guard.negated;
      statement.common.guard = guard.slot;
    }
    statement.name = cursor.next();
    if (cursor.accept(":")) {
      if (!labels.emplace(statement.name, code.size()).second)
        return cursor.error(concat("the label ", statement.name, " is defined twice"));
      return {};
    }
    MF_TRY(parseInstruction(statement));
    return cursor.expect(";");
  }

  Status parseInstruction(Statement &statement) {
    std::string_view name = statement.name;
    if (name.ends_with(".uni"))
      name.remove_suffix(4);
    if (name == "call")
      return parseCall(statement.common);
    if (name == "bra" || name == "ret" || name == "exit") {
      bool exits = name == "exit" || (name == "ret" && depth == 0);
      if (!exits)
        branches.emplace_back(code.size(), name == "bra" ? cursor.next() : endLabel);
      code.emplace_back(statement.common).flow = exits ? Flow::Exit : Flow::Branch;
      return {};
    }
    while (cursor.peek() != ";") {
      if (!statement.operands.empty())
        MF_TRY(cursor.expect(","));
      MF_ASSIGN(statement.operands.emplace_back(), parseOperand());
    }
    return outer.decoder.decode(statement);
  }

  Status bind(const std::vector<Declaration> &formals, const Operand &actuals, Scope &scope) {
    if (formals.size() != actuals.elements.size())
      return cursor.error("the call does not match the function's parameters");
    for (size_t i = 0; i < formals.size(); ++i)
      scope.names[formals[i].name] = actuals.elements[i];
    return {};
  }

  Status parseCall(const Instruction &common) {
    Operand results;
    Operand arguments;
    if (cursor.accept("(")) {
      MF_ASSIGN(results, parseList(")"));
      MF_TRY(cursor.expect(","));
    }
    std::string_view name = cursor.next();
    if (cursor.accept(",")) {
      MF_TRY(cursor.expect("("));
      MF_ASSIGN(arguments, parseList(")"));
    }
    auto callee = outer.module.functions.find(name);
    if (callee == outer.module.functions.end())
      return cursor.error(concat("the function ", name, " is not defined"));
    if (common.guarded || depth == maxCallDepth)
      return cursor.error("the emulator runs no guarded or recursive call");
    Scope parameters;
    MF_TRY(bind(callee->second.results, results, parameters));
    MF_TRY(bind(callee->second.parameters, arguments, parameters));
    return BodyParser(outer, callee->second.body, std::move(parameters), depth + 1).parse();
  }

  KernelScope &outer;
  std::vector<Instruction> &code;
  Cursor cursor;
  std::vector<Scope> scopes;
  unsigned depth;
  std::unordered_map<std::string_view, size_t> labels;
  std::vector<std::pair<size_t, std::string_view>> branches;
};

} // namespace

Status decodeKernel(const ModuleScope &module, const Function &entry, Kernel &kernel) {
  Scope parameters;
  for (const Declaration &parameter : entry.parameters) {
    uint32_t offset = place(parameter, kernel.parameterBytes);
    kernel.parameters.push_back({offset, parameter.bytes});
    parameters.names[parameter.name] = variableAt(Space::Param, offset);
  }
  KernelScope scope(module, kernel);
  MF_TRY(BodyParser(scope, entry.body, std::move(parameters), 0).parse());
  kernel.code.push_back({.flow = Flow::Exit});
  return {};
}

} // namespace meshfuse::emulator::ptx
