// The opt-style driver: every pass by name, and --mf-pipeline for all of them.

#include "meshfuse/Dialect/Ops.h"
#include "meshfuse/Transforms/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

namespace {

constexpr const char *kOverview = R"(runs meshfuse's passes on a program

Examples:
  meshfuse-opt model.mlir --mf-pipeline
  meshfuse-opt model.mlir --mf-prepare-program --mf-decompose --mf-propagate-shardings
)";

} // namespace

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<meshfuse::MFDialect, mlir::func::FuncDialect>();
  meshfuse::registerPasses();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerSymbolDCEPass();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, kOverview, registry));
}
