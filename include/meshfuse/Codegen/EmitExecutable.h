// The last stage of the compiler: from a scheduled module to an executable.

#ifndef MESHFUSE_CODEGEN_EMITEXECUTABLE_H
#define MESHFUSE_CODEGEN_EMITEXECUTABLE_H

#include "meshfuse/Codegen/Backend.h"
#include "meshfuse/Executable/Executable.h"

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace meshfuse::codegen {

/// `module` is as `buildPipeline` leaves it; any other op is an error at its location. The
/// executable passes the verifier. With a dump directory, each loop kernel's text goes there too.
Expected<Executable> emitExecutable(mlir::ModuleOp module, Target target,
                                    const BackendOptions &options);

} // namespace meshfuse::codegen

#endif // MESHFUSE_CODEGEN_EMITEXECUTABLE_H
