// The stages in order: verify, run the passes on a copy, and emit the executable.

#include "Diagnostics.h"

#include "meshfuse/Codegen/EmitExecutable.h"
#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Dialect/Program.h"
#include "meshfuse/Transforms/Passes.h"

#include <filesystem>

namespace meshfuse {
namespace {

Status makeDirectory(const std::string &path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  return problem ? Error(path, ": cannot make this folder: ", problem.message()) : Status();
}

/// Lowers `module`, a verified program, where it stands.
Expected<Executable> lower(mlir::ModuleOp module, const CompileOptions &options) {
  if (!options.dumpDirectory.empty())
    MF_TRY(makeDirectory(options.dumpDirectory));
  mlir::PassManager manager(module.getContext());
  buildPipeline(manager, {.cuda = options.target == Target::CUDA,
                          .reduceInHalf = options.reduceInHalf,
                          .forbidGathers = options.forbidGathers});
  MF_TRY(captureDiagnostics(
      *module.getContext(), [&] { return manager.run(module); }, options.onWarning));
  return codegen::emitExecutable(module, options.target, {options.arch, options.dumpDirectory});
}

} // namespace

Expected<Target> parseTarget(std::string_view name) {
  if (name != "cpu" && name != "cuda")
    return Error("there is no target \"", name, "\"; the targets are cpu and cuda");
  return name == "cpu" ? Target::CPU : Target::CUDA;
}

Expected<Executable> compile(mlir::ModuleOp module, const CompileOptions &options) {
  MF_TRY(verifyModule(module));
  mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
  return lower(*copy, options);
}

Expected<Executable> compileSource(std::string_view source, const std::string &name,
                                   const CompileOptions &options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgram(source, name, context));
  return lower(*module, options);
}

Expected<Executable> compileFile(const std::string &path, const CompileOptions &options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgramFile(path, context));
  return lower(*module, options);
}

} // namespace meshfuse
