// PTX text as tokens. A word keeps its dots, so "ld.global.f32" and "%tid.x" are one each.

#ifndef MESHFUSE_TEST_EMULATOR_PTX_LEXER_H
#define MESHFUSE_TEST_EMULATOR_PTX_LEXER_H

#include "meshfuse/Support/Error.h"

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace meshfuse::emulator::ptx {

struct Token {
  std::string_view text;
  uint32_t line;
};

/// The tokens refer to `text`. The last is empty.
std::vector<Token> tokenize(std::string_view text);

/// A number as written: an integer, or the bits of a float or a double.
struct Literal {
  enum Kind : uint8_t { Integer, Float, Double };
  Kind kind = Integer;
  uint64_t bits = 0;
};

/// A position among tokens. It stays at the empty token that ends them.
class Cursor {
public:
  explicit Cursor(const Token *first) : current(first) {}

  bool atEnd() const { return current->text.empty(); }
  std::string_view peek() const { return current->text; }
  uint32_t line() const { return current->line; }
  std::string_view next() { return atEnd() ? peek() : current++->text; }
  bool accept(std::string_view text) { return peek() == text && (next(), true); }
  Status expect(std::string_view text);
  void skipLine();

  bool atLiteral() const;
  Expected<Literal> literal();
  /// An integer from 0 to 2^31 - 1.
  Expected<uint32_t> count();

  Error error(const std::string &message) const { return Error("line ", line(), ": ", message); }

private:
  const Token *current;
};

} // namespace meshfuse::emulator::ptx

#endif // MESHFUSE_TEST_EMULATOR_PTX_LEXER_H
