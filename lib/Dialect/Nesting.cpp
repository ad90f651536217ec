// Text nests in three ways: by brackets, by an alias that uses an earlier one, and by the operators
// of an affine expression. One scan follows all three, and knows no more syntax than that takes.

#include "Nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace meshfuse {
namespace {

using llvm::StringRef;

constexpr size_t kDeepestBrackets = 200;
/// With aliases written out. Printing gives each level of a location an alias and two brackets.
constexpr size_t kDeepestAliases = 1000;
/// An error quotes a type in full, and aliases that use each other twice double it each time.
constexpr size_t kMostAliasUses = size_t{1} << 20;
/// In characters, each of which can be an operator.
constexpr size_t kLongestAffine = 1000;

bool isInName(char letter) { return llvm::isAlnum(letter) || StringRef("$._-").contains(letter); }

/// The length of the string, comment, name, word, arrow or single character that begins `text`.
size_t measureToken(StringRef text) {
  if (text.front() == '"') {
    size_t at = 1;
    while (at < text.size() && text[at] != '"')
      at += text[at] == '\\' ? 2 : 1;
    return at + 1;
  }
  if (text.starts_with("//"))
    return text.find_first_of("\r\n");
  if (StringRef("#!%@^").contains(text.front()))
    return text.find_if_not(isInName, 1);
  if (llvm::isAlnum(text.front()))
    return text.find_if_not([](char letter) { return letter != '-' && isInName(letter); });
  return text.starts_with("->") ? 2 : 1;
}

bool isAlias(StringRef token) { return token.starts_with('#') || token.starts_with('!'); }

class NestingScan {
public:
  /// Takes the next token that is neither a space nor a comment.
  Status visit(StringRef token) {
    if (affine && static_cast<size_t>(token.end() - affine->begin) > kLongestAffine)
      return Error("an affine map or set is longer than ", kLongestAffine, " characters");
    followAliases(token);
    followBrackets(token);
    previous = token;
    if (brackets.size() > kDeepestBrackets)
      return Error("brackets nest more than ", kDeepestBrackets, " deep");
    if (extent.depth > kDeepestAliases)
      return Error("with aliases written out, brackets nest more than ", kDeepestAliases, " deep");
    if (extent.uses > kMostAliasUses)
      return Error("written out, ", defined.str(), " uses more than ", kMostAliasUses, " aliases");
    return {};
  }

private:
  /// Only the token after an alias tells its definition from a use. A definition is taken to last
  /// until the next one, or until the name of a function or a mesh.
  void followAliases(StringRef token) {
    if (brackets.empty() && isAlias(previous) && token == "=")
      return define(previous);
    auto used = isAlias(previous) ? aliases.find(previous) : aliases.end();
    bool isUse = used != aliases.end();
    extent.depth = std::max(extent.depth, brackets.size() + (isUse ? used->second.depth : 0));
    if (isUse && !defined.empty())
      extent.uses += 1 + used->second.uses;
    if (brackets.empty() && token.starts_with('@'))
      define({});
  }

  void followBrackets(StringRef token) {
    char first = token.front();
    if (StringRef("([{<").contains(first)) {
      brackets.push_back(first);
      if (!affine && (previous == "affine_map" || previous == "affine_set"))
        affine = Affine{token.begin(), brackets.size()};
      return;
    }
    // In an affine set, `>=` closes nothing, and nothing closes `<=`.
    if (StringRef(")]}").contains(first)) {
      size_t opening = brackets.find_last_not_of('<');
      brackets.resize(opening == std::string::npos ? 0 : opening);
    } else if (first == '>' && brackets.ends_with('<')) {
      brackets.pop_back();
    }
    if (affine && brackets.size() < affine->depth)
      affine.reset();
  }

  /// Ends the open definition, and opens that of `alias`, which may be empty.
  void define(StringRef alias) {
    if (!defined.empty())
      aliases[defined] = extent;
    // The parts of a split file may define the same names.
    aliases.erase(alias);
    defined = alias;
    extent = {};
  }

  /// Of a definition, with the aliases in it written out.
  struct Extent {
    size_t depth = 0;
    size_t uses = 0;
  };

  /// The bracket that opened an affine map or set.
  struct Affine {
    const char *begin;
    size_t depth;
  };

  StringRef previous;
  /// Those that are open, the outermost first.
  std::string brackets;
  std::optional<Affine> affine;
  llvm::StringMap<Extent> aliases;
  /// The alias whose definition is open, and how far that has gone.
  StringRef defined;
  Extent extent;
};

} // namespace

Status checkNesting(StringRef text, const std::string &name) {
  NestingScan scan;
  for (size_t at = 0; at < text.size();) {
    StringRef token = text.substr(at, measureToken(text.drop_front(at)));
    bool isBlank = llvm::isSpace(token.front()) || token.starts_with("//");
    if (Status status = isBlank ? Status() : scan.visit(token); !status.ok()) {
      // Without an earlier line, rfind gives the position before the first.
      size_t column = at - text.rfind('\n', at);
      return status.error().at(concat(name, ":", text.take_front(at).count('\n') + 1, ":", column));
    }
    at += token.size();
  }
  return {};
}

} // namespace meshfuse
