// Reading and writing whole files. Every error names the file and the system's reason.

#ifndef MESHFUSE_SUPPORT_FILE_H
#define MESHFUSE_SUPPORT_FILE_H

#include "meshfuse/Support/Error.h"

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace meshfuse {

/// Reads to the end of `path`, which may also be a pipe.
Expected<std::string> readFile(const std::string &path);

/// A regular file mapped read-only. Copies share the mapping, which ends with the last of them.
class MappedFile {
public:
  static Expected<MappedFile> open(const std::string &path);

  /// Begins on a page boundary, unless it is empty.
  std::span<const std::byte> bytes() const { return {data.get(), size}; }

private:
  std::shared_ptr<const std::byte> data;
  size_t size = 0;
};

/// Replaces `path` by `pieces`, one after another. Readers see the old file or the whole new one,
/// even after a crash, with the old one's permissions. A pipe or a device, such as /dev/null, is
/// written in place.
Status writeFile(const std::string &path, std::span<const std::span<const std::byte>> pieces);
Status writeFile(const std::string &path, std::span<const std::byte> bytes);
Status writeFile(const std::string &path, std::string_view text);

} // namespace meshfuse

#endif // MESHFUSE_SUPPORT_FILE_H
