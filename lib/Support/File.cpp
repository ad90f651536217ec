#include "meshfuse/Support/File.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace meshfuse {
namespace {

using Pieces = std::span<const std::span<const std::byte>>;

/// Owns the result of open(2), which may be a failure.
class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (isOpen())
      ::close(number);
  }

  bool isOpen() const { return number >= 0; }
  int get() const { return number; }

private:
  int number;
};

/// The error in `errno`.
Error cannot(const char *verb, const std::string &path) {
  std::string reason = std::generic_category().message(errno);
  return Error("cannot ", verb, " '", path, "': ", reason);
}

bool writeAll(const Descriptor &file, Pieces pieces) {
  for (std::span<const std::byte> rest : pieces) {
    while (!rest.empty()) {
      ssize_t written = ::write(file.get(), rest.data(), rest.size());
      if (written >= 0)
        rest = rest.subspan(written);
      else if (errno != EINTR)
        return false;
    }
  }
  return true;
}

/// The file that `path` leads to, so that a rename replaces that file and not a link to it.
std::string followLinks(const std::string &path) {
  std::unique_ptr<char, decltype(&std::free)> real(::realpath(path.c_str(), nullptr), &std::free);
  return real ? real.get() : path;
}

/// Calls `create` with names beside `path` until one is free, and returns what it last did.
template <typename Create>
int createBeside(const std::string &path, std::string &name, const Create &create) {
  for (int attempt = 0;; ++attempt) {
    name = concat(path, ".", ::getpid(), "-", attempt, ".tmp");
    int result = create(name.c_str());
    if (result >= 0 || errno != EEXIST)
      return result;
  }
}

/// Writes a file beside `path` that gets its `name` only when it is whole, so that a process which
/// is killed leaves nothing behind. Not every file system can.
bool writeUnnamed(const std::string &path, Pieces pieces, std::string &name) {
  std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  Descriptor file(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  std::string self = concat("/proc/self/fd/", file.get());
  auto link = [&](const char *free) {
    return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, free, AT_SYMLINK_FOLLOW);
  };
  return file.isOpen() && writeAll(file, pieces) && ::fsync(file.get()) == 0 &&
         createBeside(path, name, link) == 0;
}

/// Unlike mkstemp(3), this respects the umask.
bool writeNamed(const std::string &path, Pieces pieces, std::string &name) {
  Descriptor file(createBeside(path, name, [](const char *free) {
    return ::open(free, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }));
  return file.isOpen() && writeAll(file, pieces) && ::fsync(file.get()) == 0;
}

} // namespace

Expected<std::string> readFile(const std::string &path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.isOpen())
    return cannot("read", path);
  std::string text;
  std::array<char, 1 << 16> chunk;
  while (ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count > 0)
      text.append(chunk.data(), count);
    else if (errno != EINTR)
      return cannot("read", path);
  }
  return text;
}

Expected<MappedFile> MappedFile::open(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.isOpen() || ::fstat(file.get(), &status) != 0)
    return cannot("read", path);
  if (!S_ISREG(status.st_mode))
    return Error("cannot read '", path, "': it is not a regular file");

  MappedFile mapped;
  mapped.size = status.st_size;
  if (mapped.size == 0)
    return mapped;
  void *address = ::mmap(nullptr, mapped.size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED)
    return cannot("map", path);
  mapped.data.reset(static_cast<const std::byte *>(address),
                    [address, size = mapped.size](const std::byte *) { ::munmap(address, size); });
  return mapped;
}

Status writeFile(const std::string &path, Pieces pieces) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.isOpen() && writeAll(file, pieces) ? Status() : cannot("write", path);
  }

  std::string destination = followLinks(path);
  std::string temporary;
  if ((writeUnnamed(destination, pieces, temporary) ||
       writeNamed(destination, pieces, temporary)) &&
      ::rename(temporary.c_str(), destination.c_str()) == 0)
    return {};
  Error error = cannot("write", path);
  ::unlink(temporary.c_str());
  return error;
}

Status writeFile(const std::string &path, std::span<const std::byte> bytes) {
  return writeFile(path, Pieces(&bytes, 1));
}

Status writeFile(const std::string &path, std::string_view text) {
  return writeFile(path, std::as_bytes(std::span(text)));
}

} // namespace meshfuse
