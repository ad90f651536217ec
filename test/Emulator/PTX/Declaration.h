// What a PTX module declares: variables, parameters and functions, whose bodies are read later.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_DECLARATION_H
#define MESHFUSE_TEST_EMULATOR_PTX_DECLARATION_H

#include "PTX/Decoder.h"

namespace meshfuse::emulator::ptx {

struct Declaration {
  std::string_view name;
  uint32_t elementBytes = 0;
  uint32_t bytes = 0;
  uint32_t alignment = 0;
  /// Written name[].
  bool unsized = false;
};

/// Reads what follows a state space, as in ".align 4 .b8 name[24]".
Expected<Declaration> parseDeclaration(Cursor &cursor);

/// Places a variable after `end`, which moves past it, and gives its offset.
uint32_t place(const Declaration &declaration, uint32_t &end);

struct Function {
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  /// At the opening brace.
  Cursor body;
};

struct ModuleScope {
  std::unordered_map<std::string_view, Function> functions;
  std::unordered_map<std::string_view, uint64_t> globals;
  std::unordered_map<std::string_view, Declaration> shared;
};

/// Fills in the code and the memory needs of `kernel`.
Status decodeKernel(const ModuleScope &module, const Function &entry, Kernel &kernel);

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_DECLARATION_H
