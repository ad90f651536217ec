#include "PTX/Lexer.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace meshfuse::emulator::ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) || c == '.' || c == '_' ||
         c == '%' || c == '$';
}

/// The length of `text` up to and including `end`, which is sought from `from`.
size_t lengthThrough(std::string_view text, std::string_view end, size_t from) {
  size_t found = text.find(end, from);
  return found == std::string_view::npos ? text.size() : found + end.size();
}

size_t tokenLength(std::string_view text) {
  if (text[0] == '"')
    return lengthThrough(text, "\"", 1);
  size_t length = 0;
  while (length < text.size()) {
    if (isWordCharacter(text[length]))
      ++length;
    else if (text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

template <typename T, typename... Base>
std::optional<T> parseWhole(std::string_view text, Base... base) {
  T value;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

std::optional<Literal> parseLiteral(std::string_view text) {
  if (text.find('.') != std::string_view::npos) {
    std::optional<double> value = parseWhole<double>(text);
    return value ? std::optional(Literal{Literal::Double, std::bit_cast<uint64_t>(*value)})
                 : std::nullopt;
  }
  if (text.ends_with('U'))
    text.remove_suffix(1);
  bool prefixed = text.size() > 2 && text[0] == '0' && !isDigit(text[1]);
  int prefix = prefixed ? std::tolower(text[1]) : 0;
  int base = prefix == 'b' ? 2 : prefixed ? 16 : text.starts_with('0') ? 8 : 10;
  std::optional<uint64_t> bits = parseWhole<uint64_t>(text.substr(prefixed ? 2 : 0), base);
  if (!bits)
    return std::nullopt;
  return Literal{prefix == 'f'   ? Literal::Float
                 : prefix == 'd' ? Literal::Double
                                 : Literal::Integer,
                 *bits};
}

} // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  uint32_t line = 1;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '\n') {
      ++line;
    } else if (text.starts_with("//") || text.starts_with("/*")) {
      length = lengthThrough(text, text[1] == '/' ? "\n" : "*/", 2);
      line += std::ranges::count(text.substr(0, length), '\n');
    } else if (text[0] != ' ' && text[0] != '\t' && text[0] != '\r') {
      length = tokenLength(text);
      tokens.push_back({text.substr(0, length), line});
    }
    text.remove_prefix(length);
  }
  tokens.push_back({{}, line});
  return tokens;
}

Status Cursor::expect(std::string_view text) {
  if (!accept(text))
    return error(concat("expected '", text, "', but found '", peek(), "'"));
  return {};
}

void Cursor::skipLine() {
  for (uint32_t skipped = line(); !atEnd() && line() == skipped;)
    next();
}

bool Cursor::atLiteral() const { return !atEnd() && (peek() == "-" || isDigit(peek()[0])); }

Expected<Literal> Cursor::literal() {
  bool negative = accept("-");
  std::optional<Literal> value = parseLiteral(peek());
  if (!value)
    return error(concat("expected a number, but found '", peek(), "'"));
  next();
  if (negative && value->kind == Literal::Integer)
    value->bits = -value->bits;
  else if (negative)
    value->bits ^= uint64_t{1} << (value->kind == Literal::Float ? 31 : 63);
  return *value;
}

Expected<uint32_t> Cursor::count() {
  MF_ASSIGN(Literal value, literal());
  if (value.kind != Literal::Integer || value.bits > INT32_MAX)
    return error("expected a count");
  return static_cast<uint32_t>(value.bits);
}

} // namespace meshfuse::emulator::ptx
