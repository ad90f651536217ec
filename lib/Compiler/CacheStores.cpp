#include "CacheStores.h"

#include "meshfuse/Support/File.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <filesystem>

namespace meshfuse {
namespace {

namespace fs = std::filesystem;

constexpr llvm::StringLiteral kSuffix = ".mfcache";
/// A temporary file of this age has lost its writer.
constexpr std::chrono::hours kAbandonedAge{1};

using Digest = llvm::BLAKE3Result<>;

Digest digestOf(const std::string &key, std::string_view value) {
  llvm::BLAKE3 hasher;
  hasher.update(key);
  hasher.update(llvm::StringRef(value));
  return hasher.final();
}

} // namespace

std::shared_ptr<const std::string> MemoryStore::find(const std::string &key) {
  std::scoped_lock lock(mutex);
  auto found = byKey.find(key);
  if (found == byKey.end())
    return nullptr;
  entries.splice(entries.begin(), entries, found->second);
  return found->second->second;
}

void MemoryStore::insert(const std::string &key, std::string value) {
  std::scoped_lock lock(mutex);
  if (std::ssize(value) > maxBytes || byKey.contains(key))
    return;
  bytes += std::ssize(value);
  entries.emplace_front(key, std::make_shared<std::string>(std::move(value)));
  byKey[key] = entries.begin();
  while (bytes > maxBytes) {
    bytes -= std::ssize(*entries.back().second);
    byKey.erase(entries.back().first);
    entries.pop_back();
  }
}

std::string DiskStore::pathOf(const std::string &key) const {
  return concat(directory, "/", key, kSuffix.str());
}

std::optional<std::string> DiskStore::find(const std::string &key) const {
  Expected<MappedFile> file = MappedFile::open(pathOf(key));
  if (!file.ok() || file->bytes().size() < sizeof(Digest))
    return std::nullopt;
  std::string_view contents(reinterpret_cast<const char *>(file->bytes().data()),
                            file->bytes().size());
  std::string value(contents.substr(sizeof(Digest)));
  if (!llvm::StringRef(contents).starts_with(llvm::toStringRef(digestOf(key, value))))
    return std::nullopt;
  // A folder that is read-only still gives hits.
  std::error_code ignored;
  fs::last_write_time(pathOf(key), fs::file_time_type::clock::now(), ignored);
  return value;
}

Status DiskStore::insert(const std::string &key, std::string_view value) const {
  if (static_cast<int64_t>(sizeof(Digest) + value.size()) > maxBytes)
    return {};
  std::error_code problem;
  fs::create_directories(directory, problem);
  if (problem)
    return Error("cannot make the folder '", directory, "': ", problem.message());
  Digest digest = digestOf(key, value);
  std::array<std::span<const std::byte>, 2> pieces = {std::as_bytes(std::span(digest)),
                                                      std::as_bytes(std::span(value))};
  MF_TRY(writeFile(pathOf(key), pieces));
  evict();
  return {};
}

/// Touches only files that are named like its own. Other processes may remove them first.
void DiskStore::evict() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  std::error_code problem;
  std::error_code ignored;
  for (fs::directory_iterator entry(directory, problem), end; !problem && entry != end;
       entry.increment(problem)) {
    std::string name = entry->path().filename().string();
    llvm::StringRef rest = llvm::StringRef(name).substr(kKeyLength);
    if (!rest.consume_front(kSuffix))
      continue;
    std::error_code noTime;
    std::error_code noSize;
    fs::file_time_type used = entry->last_write_time(noTime);
    auto bytes = static_cast<int64_t>(entry->file_size(noSize));
    if (noTime || noSize)
      continue;
    if (rest.empty())
      files.emplace_back(used, bytes, entry->path());
    else if (rest.ends_with(".tmp") && used + kAbandonedAge < fs::file_time_type::clock::now())
      fs::remove(entry->path(), ignored);
  }
  std::ranges::sort(files, std::greater<>());
  int64_t total = 0;
  for (const auto &[used, bytes, path] : files)
    if ((total += bytes) > maxBytes)
      fs::remove(path, ignored);
}

} // namespace meshfuse
