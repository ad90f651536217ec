#include "meshfuse/Support/File.h"

#include "meshfuse/Support/Memory.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace meshfuse {
namespace {

using Pieces = std::span<const std::span<const std::byte>>;

constexpr int64_t kMaxFileBytes = int64_t{2} << 30;
/// A pipe or a device may never end, and shows that only by being read.
constexpr int64_t kMaxStreamBytes = int64_t{256} << 20;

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

/// A writer holds a lock on its temporary file from before the first byte until the file has lost
/// that name. So one that has bytes and no lock was left by a process that was killed.
bool removeIfAbandoned(const std::string &name) {
  Descriptor file(::open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat opened = {};
  struct stat named = {};
  return file.isOpen() && ::fstat(file.get(), &opened) == 0 && opened.st_size > 0 &&
         ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && ::lstat(name.c_str(), &named) == 0 &&
         named.st_ino == opened.st_ino && ::unlink(name.c_str()) == 0;
}

/// Calls `create` with names beside `path` until one is free, and returns what it last did. Every
/// process of a host tries the same names, and so meets what killed ones left. Other hosts have
/// other names, since they may not see this one's locks.
template <typename Create>
int createBeside(const std::string &path, std::string &name, const Create &create) {
  utsname system = {};
  ::uname(&system);
  auto host = static_cast<uint32_t>(std::hash<std::string_view>()(system.nodename));
  for (int attempt = 0;;) {
    name = concat(path, ".", host, "-", attempt, ".tmp");
    int result = create(name.c_str());
    if (result >= 0 || errno != EEXIST)
      return result;
    if (!removeIfAbandoned(name))
      ++attempt;
  }
}

/// Makes `file` ready to take the place of `path`.
bool fill(const Descriptor &file, const std::string &path, Pieces pieces) {
  // A private file must stay private. Some file systems have no permissions, and refuse.
  if (struct stat old = {}; ::stat(path.c_str(), &old) == 0)
    ::fchmod(file.get(), old.st_mode & ACCESSPERMS);
  // Where the file system has no locks, nothing passes for abandoned either.
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  return writeAll(file, pieces) && ::fsync(file.get()) == 0;
}

/// Moves the file `name` to `path` if it is whole, or else removes it and keeps `errno`.
bool publish(const std::string &name, const std::string &path, bool isWhole) {
  if (isWhole && ::rename(name.c_str(), path.c_str()) == 0)
    return true;
  int cause = errno;
  ::unlink(name.c_str());
  errno = cause;
  return false;
}

/// The file gets a name only when it is whole, so that a process which is killed while it writes
/// leaves nothing behind. Not every file system can do that.
bool writeUnnamed(const std::string &path, Pieces pieces) {
  std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  Descriptor file(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  std::string self = concat("/proc/self/fd/", file.get());
  auto link = [&](const char *free) {
    return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, free, AT_SYMLINK_FOLLOW);
  };
  std::string name;
  return file.isOpen() && fill(file, path, pieces) && createBeside(path, name, link) == 0 &&
         publish(name, path, /*isWhole=*/true);
}

/// Unlike mkstemp(3), this respects the umask.
bool writeNamed(const std::string &path, Pieces pieces) {
  std::string name;
  Descriptor file(createBeside(path, name, [](const char *free) {
    return ::open(free, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }));
  return file.isOpen() && publish(name, path, fill(file, path, pieces));
}

} // namespace

Expected<std::string> readFile(const std::string &path) {
  // Standard input cannot be opened by name when it is a socket.
  Descriptor file(path == "/dev/stdin" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                       : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file.isOpen() || ::fstat(file.get(), &status) != 0)
    return cannot("read", path);
  std::string place = concat("cannot read '", path, "'");
  if (status.st_size > kMaxFileBytes)
    return Error(place, ": it is above the limit of ", describeBytes(kMaxFileBytes));

  int64_t limit = S_ISREG(status.st_mode) ? kMaxFileBytes : kMaxStreamBytes;
  std::string text;
  std::array<char, 1 << 16> chunk;
  while (ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      return cannot("read", path);
    int64_t size = std::ssize(text) + count;
    if (size > limit)
      return Error(place, ": it has not ended after ", describeBytes(limit));
    if (static_cast<size_t>(size) > text.capacity()) {
      int64_t capacity =
          std::max({size, status.st_size, 2 * static_cast<int64_t>(text.capacity())});
      if (Status fits = checkHostHasRoom("it", capacity); !fits.ok())
        return fits.error().at(place);
      text.reserve(capacity);
    }
    text.append(chunk.data(), count);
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
  if (writeUnnamed(destination, pieces) || writeNamed(destination, pieces))
    return {};
  return cannot("write", path);
}

Status writeFile(const std::string &path, std::span<const std::byte> bytes) {
  return writeFile(path, Pieces(&bytes, 1));
}

Status writeFile(const std::string &path, std::string_view text) {
  return writeFile(path, std::as_bytes(std::span(text)));
}

} // namespace meshfuse
