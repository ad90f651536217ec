// The part of the C API that needs LLVM.

#include "meshfuse/CAPI/Compiler.h"

#include "Handles.h"
#include "meshfuse/Compiler/Cache.h"
#include "meshfuse/Support/File.h"

using namespace meshfuse;
using namespace meshfuse::capi;

namespace {

Expected<Executable> compileWith(std::string_view source, const char *name,
                                 const MfCompileOptions *optional) {
  MfCompileOptions given = optional ? *optional : MfCompileOptions{};
  CompileOptions options{.arch = given.arch ? given.arch : "",
                         .reduceInHalf = given.reduceInHalf,
                         .forbidGathers = given.forbidGathers};
  MF_ASSIGN(options.target, convert(given.target));
  if (given.onWarning)
    options.onWarning = [&](const std::string &text) { given.onWarning(text.c_str(), given.user); };
  if (!given.cacheDirectory)
    return compileSource(source, name, options);
  return CompileCache({.directory = given.cacheDirectory, .maxMemoryBytes = 0})
      .compileSource(source, name, options);
}

} // namespace

MfError *mfCompile(const char *source, size_t size, const char *name,
                   const MfCompileOptions *options, MfExecutable **executable) {
  return guard(__func__, {MF_NEED(source), MF_NEED(name), MF_NEED(executable)},
               [&] { return give(compileWith({source, size}, name, options), executable); });
}

MfError *mfCompileFile(const char *path, const MfCompileOptions *options,
                       MfExecutable **executable) {
  return guard(__func__, {MF_NEED(path), MF_NEED(executable)}, [&]() -> Status {
    MF_ASSIGN(std::string source, readFile(path));
    return give(compileWith(source, path, options), executable);
  });
}
