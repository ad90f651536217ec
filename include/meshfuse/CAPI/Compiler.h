/* The C API that compiles programs. Link meshfuse::compiler. The rules of Runtime.h hold. */

#ifndef MESHFUSE_CAPI_COMPILER_H
#define MESHFUSE_CAPI_COMPILER_H

#include "meshfuse/CAPI/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/** As meshfuse::CompileOptions. */
typedef struct MfCompileOptions {
  MfTarget target;
  /** An LLVM CPU name or a GPU such as "sm_90". Null means this host's CPU, or "sm_80". */
  const char *arch;
  bool reduceInHalf;
  bool forbidGathers;
  /** A folder that keeps executables from one compilation to the next; null for none. */
  const char *cacheDirectory;
  /** Given each warning, and `user`. Without it, warnings are dropped. */
  void (*onWarning)(const char *message, void *user);
  void *user;
} MfCompileOptions;

/** `source` is IR, as text or bytecode. `name` stands for its file in locations. */
MfError *mfCompile(const char *source, size_t size, const char *name,
                   const MfCompileOptions *options, MfExecutable **executable);
MfError *mfCompileFile(const char *path, const MfCompileOptions *options,
                       MfExecutable **executable);

#ifdef __cplusplus
}
#endif

#endif /* MESHFUSE_CAPI_COMPILER_H */
