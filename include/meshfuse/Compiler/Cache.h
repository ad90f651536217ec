// Compiles each program once, in this process and across processes.

#ifndef MESHFUSE_COMPILER_CACHE_H
#define MESHFUSE_COMPILER_CACHE_H

#include "meshfuse/Compiler/Compiler.h"

#include <memory>

namespace meshfuse {

struct CacheOptions {
  /// The folder for entries, made at the first write. Empty keeps them in memory alone. Entries
  /// hold code that will run, so only people whom you trust should be able to write there.
  std::string directory;
  /// Beyond these, the entries that were used longest ago are dropped.
  int64_t maxMemoryBytes = int64_t{256} << 20;
  int64_t maxDiskBytes = int64_t{2} << 30;
};

struct CacheStatistics {
  int64_t memoryHits = 0;
  int64_t diskHits = 0;
  /// How often the compiler ran, whether or not it succeeded.
  int64_t misses = 0;
};

/// `$MESHFUSE_CACHE_DIR` if that is set, even to nothing; or else "meshfuse" in `$XDG_CACHE_HOME`
/// or in `~/.cache`; or else empty.
std::string defaultCacheDirectory();

/// The version, and a digest of the compiler's code that changes whenever a rebuild changes that.
std::string buildIdentity();

/// An entry's key covers the program with its locations, the options, the CPU and its features, and
/// `buildIdentity()`. Any number of threads and processes may use one folder, and may be killed at
/// any time.
class CompileCache {
public:
  explicit CompileCache(CacheOptions options = {});
  ~CompileCache();

  /// As the functions of the same names. A hit repeats the warnings of the compilation. An entry
  /// that is damaged is compiled again, and one that cannot be written gives a warning. Errors are
  /// not kept. With a dump directory the compiler always runs.
  Expected<Executable> compile(mlir::ModuleOp module, const CompileOptions &options = {});
  Expected<Executable> compileSource(std::string_view source, const std::string &name,
                                     const CompileOptions &options = {});

  CacheStatistics statistics() const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace meshfuse

#endif // MESHFUSE_COMPILER_CACHE_H
