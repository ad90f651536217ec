// Libraries that load at run time, so that one build works with or without them.

#ifndef MESHFUSE_LIB_RUNTIME_SHAREDLIBRARY_H
#define MESHFUSE_LIB_RUNTIME_SHAREDLIBRARY_H

#include "meshfuse/Support/Error.h"

#include <memory>
#include <span>
#include <vector>

namespace meshfuse::runtime {

/// A handle, cheap to copy.
class SharedLibrary {
public:
  /// Opens the first of `fileNames` that loads. The error names `what` and why each failed. The
  /// library is never unmapped, since it may leave threads and thread-local destructors behind.
  static Expected<SharedLibrary> open(const std::string &what,
                                      const std::vector<std::string> &fileNames);
  /// Loads an ELF shared object from memory. It is unmapped with the last copy of the handle.
  static Expected<SharedLibrary> fromMemory(const std::string &what,
                                            std::span<const std::byte> image);

  /// The address of `symbol` in the library or its dependencies; null if there is none.
  void *find(const char *symbol) const;

  /// Sets `function` to `symbol`, or says that the library lacks it.
  template <typename Function>
  Status resolve(const char *symbol, Function *&function) const {
    function = reinterpret_cast<Function *>(find(symbol));
    if (!function)
      return Error(what, " has no function ", symbol);
    return {};
  }

private:
  SharedLibrary(std::string what, std::shared_ptr<void> handle)
      : what(std::move(what)), handle(std::move(handle)) {}

  std::string what;
  std::shared_ptr<void> handle;
};

} // namespace meshfuse::runtime

#endif // MESHFUSE_LIB_RUNTIME_SHAREDLIBRARY_H
