#include "meshfuse/Codegen/EmitExecutable.h"

#include "ProgramEmitter.h"

#include "meshfuse/Dialect/Program.h"
#include "meshfuse/Executable/Verifier.h"

namespace meshfuse::codegen {
namespace {

Status readClasses(mlir::ModuleOp module, Emission &emission) {
  auto classes = module->getAttrOfType<mlir::ArrayAttr>(attr::kClasses);
  if (!classes)
    return errorAt(module, concat("the module has no ", attr::kClasses.str(),
                                  ", so it has not been through the pipeline"));
  for (auto devices : classes.getAsRange<mlir::DenseI32ArrayAttr>()) {
    emission.executable.classes.push_back(devices.asArrayRef().vec());
    emission.classes.emplace_back(emission.meshes, devices.asArrayRef().vec());
  }
  return {};
}

Status emitPrograms(mlir::ModuleOp module, Emission &emission) {
  Executable &executable = emission.executable;
  auto main = module.lookupSymbol<mlir::func::FuncOp>(kMainName);
  const Signature mainSignature = emission.tensors.addMain(main);
  for (mlir::func::FuncOp function : getFunctionsBottomUp(module)) {
    auto index = static_cast<uint32_t>(executable.programs.size());
    Signature signature;
    if (function == main) {
      signature = mainSignature;
      executable.mainProgram = index;
    } else if (function->hasAttr(attr::kBind)) {
      signature = emission.tensors.addBind(function, mainSignature);
      executable.bindProgram = index;
    } else {
      signature = getCalleeSignature(function);
      emission.callees[function.getName()] = {index, signature};
    }
    MF_ASSIGN(Program program, emitProgram(function, signature, emission));
    executable.programs.push_back(std::move(program));
  }
  return {};
}

} // namespace

Expected<Executable> emitExecutable(mlir::ModuleOp module, Target target,
                                    const BackendOptions &options) {
  Executable executable{.target = target};
  MeshTable meshes(module);
  Emission emission{executable, meshes, TensorTable(executable, meshes)};
  MF_TRY(readClasses(module, emission));
  MF_TRY(emitPrograms(module, emission));
  MF_TRY(emission.kernels.generate(executable, options));
  if (Status status = verify(executable); !status.ok())
    return errorAt(module, "the program compiles to an executable that cannot run: " +
                               status.error().message());
  return executable;
}

} // namespace meshfuse::codegen
