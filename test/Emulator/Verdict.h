// How a call into an emulated library ends. MF_TRY passes a failure on.

#ifndef MESHFUSE_TEST_EMULATOR_VERDICT_H
#define MESHFUSE_TEST_EMULATOR_VERDICT_H

#include "meshfuse/Support/Error.h"

#include <cstdio>
#include <memory>
#include <unordered_map>

namespace meshfuse::emulator {

struct [[nodiscard]] Verdict {
  /// A status of the library in question. Zero is success in all three.
  int code = 0;
  /// The rule that was broken. Empty where the status is an ordinary answer, such as "not ready".
  std::string message;

  bool ok() const { return code == 0; }
  const Verdict &error() const { return *this; }
  /// The same failure under another library's status.
  Verdict as(int otherCode) const { return ok() ? Verdict() : Verdict{otherCode, message}; }

  /// Prints the broken rule, if there is one, and gives the status.
  int report(std::string_view place) const {
    if (!message.empty())
      std::fputs(concat("emulator: ", place, ": ", message, "\n").c_str(), stderr);
    return code;
  }
};

template <typename... Parts>
Verdict require(bool condition, int code, const Parts &...parts) {
  return condition ? Verdict() : Verdict{code, concat(parts...)};
}

/// The live objects of one kind, so that a stale or foreign handle is reported.
template <typename T>
class Handles {
public:
  T *add(T object) {
    auto owner = std::make_shared<T>(std::move(object));
    return objects.emplace(owner.get(), owner).first->second.get();
  }
  Verdict check(const T *handle, int code) const {
    return require(objects.contains(handle), code, "the handle ", static_cast<const void *>(handle),
                   " was destroyed or never made");
  }
  std::shared_ptr<T> share(const T *handle) const { return objects.at(handle); }
  Verdict remove(const T *handle, int code) {
    MF_TRY(check(handle, code));
    objects.erase(handle);
    return {};
  }

private:
  std::unordered_map<const T *, std::shared_ptr<T>> objects;
};

} // namespace meshfuse::emulator

#endif // MESHFUSE_TEST_EMULATOR_VERDICT_H
