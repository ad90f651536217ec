// Errors as values. Nothing in meshfuse throws: MLIR is built without exceptions.

#ifndef MESHFUSE_SUPPORT_ERROR_H
#define MESHFUSE_SUPPORT_ERROR_H

#include <locale>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <variant>

namespace meshfuse {

/// `stream`, unaffected by a host's global locale, which may write 4096 as "4,096" or "4.096".
template <typename Stream>
Stream withPlainNumbers(Stream stream) {
  stream.imbue(std::locale::classic());
  return stream;
}

/// Joins the printed forms of `parts`.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  auto text = withPlainNumbers(std::ostringstream());
  (text << ... << parts);
  return text.str();
}

/// A failure, with a message that names its place and its cause.
class Error {
public:
  template <typename... Parts>
  explicit Error(const std::string &first, const Parts &...rest) : text(concat(first, rest...)) {}

  const std::string &message() const { return text; }

  /// This error, preceded by "`place`: ".
  Error at(const std::string &place) const;

private:
  std::string text;
};

/// Success, or an Error.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : failure(std::move(error)) {}

  bool ok() const { return !failure; }
  /// Requires `!ok()`.
  const Error &error() const { return *failure; }

private:
  std::optional<Error> failure;
};

/// A value, or the Error that prevented it.
template <typename T>
class [[nodiscard]] Expected {
public:
  template <typename U = T>
    requires std::is_convertible_v<U &&, T>
  Expected(U &&value) : state(std::in_place_index<0>, std::forward<U>(value)) {}
  Expected(Error error) : state(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state.index() == 0; }
  /// Requires `!ok()`.
  const Error &error() const { return *std::get_if<1>(&state); }

  /// These require `ok()`.
  T &operator*() { return *std::get_if<0>(&state); }
  const T &operator*() const { return *std::get_if<0>(&state); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }

private:
  std::variant<T, Error> state;
};

} // namespace meshfuse

/// Returns the error of a Status or an Expected from the enclosing function.
#define MF_TRY(expression)                                                                         \
  do {                                                                                             \
    if (auto &&mfOutcome = (expression); !mfOutcome.ok())                                          \
      return mfOutcome.error();                                                                    \
  } while (false)

/// `MF_ASSIGN(auto x, f())` takes the value of an Expected, or returns its error.
#define MF_ASSIGN(target, expression)                                                              \
  MF_ASSIGN_VIA(MF_JOIN(mfOutcome, __LINE__), target, expression)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MF_ASSIGN_VIA(outcome, target, expression)                                                 \
  auto outcome = (expression);                                                                     \
  if (!outcome.ok())                                                                               \
    return outcome.error();                                                                        \
  target = std::move(*outcome)
// NOLINTEND(bugprone-macro-parentheses)
#define MF_JOIN(a, b) MF_JOIN_EXPANDED(a, b)
#define MF_JOIN_EXPANDED(a, b) a##b

#endif // MESHFUSE_SUPPORT_ERROR_H
