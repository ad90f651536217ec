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

  // MLIR's own parsing would end wrong usage with status 1, like a bad program.
  namespace cl = llvm::cl;
  cl::opt<std::string> input(cl::Positional, cl::desc("<input file>"), cl::init("-"));
  cl::opt<std::string> output("o", cl::desc("Output file"), cl::value_desc("file"), cl::init("-"));
  std::string overview = mlir::registerCLIOptions(kOverview, registry);
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return 2;
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
