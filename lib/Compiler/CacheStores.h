// The two places where a compile cache keeps bytes under keys.

#ifndef MESHFUSE_LIB_COMPILER_CACHESTORES_H
#define MESHFUSE_LIB_COMPILER_CACHESTORES_H

#include "meshfuse/Support/Error.h"

#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace meshfuse {

/// Safe to use from several threads.
class MemoryStore {
public:
  explicit MemoryStore(int64_t maxBytes) : maxBytes(maxBytes) {}

  /// Null if there is none.
  std::shared_ptr<const std::string> find(const std::string &key);
  void insert(const std::string &key, std::string value);

private:
  using Entry = std::pair<std::string, std::shared_ptr<const std::string>>;

  const int64_t maxBytes;
  std::mutex mutex;
  int64_t bytes = 0;
  /// The most recently used first.
  std::list<Entry> entries;
  std::map<std::string, std::list<Entry>::iterator> byKey;
};

/// A file for each key. It takes no locks: a file is renamed into place, and carries a digest of
/// its key and value. Its time of modification is that of its latest use.
class DiskStore {
public:
  /// The number of hexadecimal digits in a key.
  static constexpr size_t kKeyLength = 64;

  DiskStore(std::string directory, int64_t maxBytes)
      : directory(std::move(directory)), maxBytes(maxBytes) {}

  /// None if the file is missing, unreadable or damaged.
  std::optional<std::string> find(const std::string &key) const;
  Status insert(const std::string &key, std::string_view value) const;

private:
  std::string pathOf(const std::string &key) const;
  void evict() const;

  std::string directory;
  int64_t maxBytes;
};

} // namespace meshfuse

#endif // MESHFUSE_LIB_COMPILER_CACHESTORES_H
