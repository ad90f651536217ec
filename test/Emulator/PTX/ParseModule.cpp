// Reads the top level of a PTX module.

#include "PTX/Declaration.h"

#include <charconv>

namespace meshfuse::emulator::ptx {
namespace {

class ModuleParser {
public:
  explicit ModuleParser(const Token *tokens) : cursor(tokens) {}

  Expected<Module> parse() {
    MF_TRY(parseHeader());
    while (!cursor.atEnd())
      MF_TRY(parseDirective());
    for (auto &[name, kernel] : module.kernels)
      if (Status status = decodeKernel(scope, scope.functions.at(name), kernel); !status.ok())
        return status.error().at("kernel " + name);
    return std::move(module);
  }

private:
  Status parseHeader() {
    MF_TRY(cursor.expect(".version"));
    MF_ASSIGN(Literal version, cursor.literal());
    module.version = static_cast<int>(std::lround(10 * fromCell<double>(version.bits)));
    MF_TRY(cursor.expect(".target"));
    std::string_view target = cursor.peek();
    if (!target.starts_with("sm_"))
      return cursor.error("expected a target such as sm_90");
    const char *end = target.data() + target.size();
    module.exactTarget = std::from_chars(target.data() + 3, end, module.target).ptr != end;
    cursor.skipLine();
    MF_TRY(cursor.expect(".address_size"));
    return cursor.expect("64");
  }

  Status parseDirective() {
    if (cursor.accept(".visible") || cursor.accept(".weak") || cursor.accept(".extern"))
      return {};
    if (cursor.accept(".entry"))
      return parseFunction(true);
    if (cursor.accept(".func"))
      return parseFunction(false);
    if (cursor.accept(".global") || cursor.accept(".const"))
      return parseGlobal();
    if (!cursor.accept(".shared"))
      return cursor.error(concat("the emulator does not know the directive '", cursor.peek(), "'"));
    MF_ASSIGN(Declaration variable, parseDeclaration(cursor));
    scope.shared[variable.name] = variable;
    return cursor.expect(";");
  }

  Status parseGlobal() {
    MF_ASSIGN(Declaration variable, parseDeclaration(cursor));
    auto end = static_cast<uint32_t>(module.data.size());
    uint32_t offset = place(variable, end);
    module.data.resize(end);
    scope.globals[variable.name] = moduleWindow + offset;
    if (cursor.accept("=")) {
      bool braced = cursor.accept("{");
      do {
        MF_ASSIGN(Literal value, cursor.literal());
        if (offset == end)
          return cursor.error("too many initial values");
        std::memcpy(&module.data[offset], &value.bits, variable.elementBytes);
        offset += variable.elementBytes;
      } while (cursor.accept(","));
      if (braced)
        MF_TRY(cursor.expect("}"));
    }
    return cursor.expect(";");
  }

  Expected<std::vector<Declaration>> parseParameters() {
    std::vector<Declaration> parameters;
    if (!cursor.accept("(") || cursor.accept(")"))
      return parameters;
    do {
      MF_TRY(cursor.expect(".param"));
      MF_ASSIGN(parameters.emplace_back(), parseDeclaration(cursor));
    } while (cursor.accept(","));
    MF_TRY(cursor.expect(")"));
    return parameters;
  }

  Status parseTuning(Kernel &kernel) {
    if (cursor.accept(".noreturn"))
      return {};
    std::string_view directive = cursor.next();
    if (directive != ".maxntid" && directive != ".reqntid" && directive != ".minnctapersm" &&
        directive != ".maxnreg")
      return cursor.error(concat("the emulator does not know the directive '", directive, "'"));
    Dim3 values = {1, 1, 1};
    for (uint32_t &value : values) {
      MF_ASSIGN(value, cursor.count());
      if (!cursor.accept(","))
        break;
    }
    if (directive == ".reqntid")
      kernel.requiredBlock = values;
    if (directive.ends_with("ntid"))
      kernel.maxThreads = std::min(kernel.maxThreads, values[0] * values[1] * values[2]);
    return {};
  }

  Status parseFunction(bool isEntry) {
    MF_ASSIGN(std::vector<Declaration> results, parseParameters());
    std::string_view name = cursor.next();
    MF_ASSIGN(std::vector<Declaration> parameters, parseParameters());
    Kernel kernel = {std::string(name)};
    while (cursor.peek().starts_with('.'))
      MF_TRY(parseTuning(kernel));
    if (cursor.accept(";"))
      return {};
    if (!scope.functions.emplace(name, Function{results, parameters, cursor}).second)
      return cursor.error(concat(name, " is defined twice"));
    if (isEntry)
      module.kernels.emplace(name, std::move(kernel));
    MF_TRY(cursor.expect("{"));
    for (int depth = 1; depth > 0; cursor.next()) {
      if (cursor.atEnd())
        return cursor.error(concat("the body of ", name, " does not end"));
      depth += (cursor.peek() == "{") - (cursor.peek() == "}");
    }
    return {};
  }

  Cursor cursor;
  Module module;
  ModuleScope scope;
};

} // namespace

Expected<Declaration> parseDeclaration(Cursor &cursor) {
  Declaration declaration;
  // After .ptr, the space and the alignment are those of what the parameter points to.
  bool pointer = false;
  while (cursor.peek().starts_with('.')) {
    std::string_view word = cursor.next().substr(1);
    if (word == "align") {
      MF_ASSIGN(uint32_t alignment, cursor.count());
      declaration.alignment = pointer ? declaration.alignment : alignment;
    } else if (std::optional<Type> type = Type::parse(word)) {
      declaration.elementBytes = type->bits / 8;
    } else if (word == "ptr") {
      pointer = true;
    } else if (!pointer) {
      return cursor.error(concat("the emulator does not know the attribute .", word));
    }
  }
  if (declaration.elementBytes == 0)
    return cursor.error("expected a type");
  declaration.alignment = std::max(declaration.alignment, declaration.elementBytes);
  declaration.name = cursor.next();
  declaration.bytes = declaration.elementBytes;
  while (cursor.accept("[")) {
    declaration.unsized = cursor.peek() == "]";
    MF_ASSIGN(uint32_t length, declaration.unsized ? 0U : cursor.count());
    declaration.bytes *= length;
    MF_TRY(cursor.expect("]"));
  }
  return declaration;
}

uint32_t place(const Declaration &declaration, uint32_t &end) {
  uint32_t offset =
      (end + declaration.alignment - 1) / declaration.alignment * declaration.alignment;
  end = offset + declaration.bytes;
  return offset;
}

Expected<Module> parseModule(std::string_view text) {
  std::vector<Token> tokens = tokenize(text);
  return ModuleParser(tokens.data()).parse();
}

} // namespace meshfuse::emulator::ptx
