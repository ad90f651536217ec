// dlopen, with errors as values.

#include "SharedLibrary.h"

#include <cerrno>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

namespace meshfuse::runtime {
namespace {

/// A file that lives in memory alone.
class MemoryFile {
public:
  MemoryFile() : descriptor(memfd_create("meshfuse-kernels", MFD_CLOEXEC)) {}
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile() {
    if (descriptor >= 0)
      close(descriptor);
  }

  bool write(std::span<const std::byte> bytes) const {
    while (descriptor >= 0 && !bytes.empty()) {
      ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR)
        return false;
      bytes = bytes.subspan(written < 0 ? 0 : written);
    }
    return descriptor >= 0;
  }

  /// A path to the file under which nothing is loaded. dlopen knows a library by its path, and
  /// would return an older one that outlived a descriptor of the same number.
  std::string unusedPath() const {
    for (std::string directory = "/proc/self/fd/";; directory += "./") {
      std::string path = concat(directory, descriptor);
      void *loaded = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (!loaded)
        return path;
      dlclose(loaded);
    }
  }

private:
  int descriptor;
};

} // namespace

Expected<SharedLibrary> SharedLibrary::open(const std::string &what,
                                            const std::vector<std::string> &fileNames) {
  std::string reasons;
  for (const std::string &name : fileNames) {
    if (void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE))
      return SharedLibrary(concat(what, " (", name, ")"), std::shared_ptr<void>(handle, dlclose));
    reasons += concat(reasons.empty() ? "" : "; ", dlerror());
  }
  return Error("cannot load ", what, ": ", reasons);
}

Expected<SharedLibrary> SharedLibrary::fromMemory(const std::string &what,
                                                  std::span<const std::byte> image) {
  auto file = std::make_shared<MemoryFile>();
  if (!file->write(image))
    return Error("cannot load ", what, ": ", std::generic_category().message(errno));
  void *handle = dlopen(file->unusedPath().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return Error("cannot load ", what, ": ", dlerror());
  // The file stays open, for debuggers and profilers to find the symbols in.
  return SharedLibrary(what, std::shared_ptr<void>(handle, [file](void *open) { dlclose(open); }));
}

void *SharedLibrary::find(const char *symbol) const { return dlsym(handle.get(), symbol); }

} // namespace meshfuse::runtime
