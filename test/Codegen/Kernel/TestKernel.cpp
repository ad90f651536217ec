#include "TestKernel.h"

#include "meshfuse/Codegen/Kernel/LowerKernel.h"
#include "meshfuse/Codegen/Kernel/Print.h"

#include "mlir/Parser/Parser.h"

namespace meshfuse::codegen {
namespace {

/// "%a: tensor<...>, %b: tensor<...>" for `pattern` "N: T".
std::string spell(const std::vector<std::string> &types, const std::string &pattern,
                  const std::function<std::string(size_t)> &nameOf) {
  std::string text;
  for (size_t index = 0; index < types.size(); ++index) {
    text += index ? ", " : "";
    for (char part : pattern)
      text += part == 'N'   ? nameOf(index)
              : part == 'T' ? concat("tensor<", types[index], ">")
                            : concat(part);
  }
  return text;
}

std::string toModule(const TestKernel &test) {
  auto argument = [](size_t index) { return concat("%in", index); };
  auto input = [](size_t index) { return concat("%", static_cast<char>('a' + index)); };
  auto result = [](size_t index) { return concat("%r", index); };
  std::string resultTypes = spell(test.results, "T", result);
  return concat("mf.mesh @m = <[\"x\"=4]> func.func @main(", spell(test.inputs, "N: T", argument),
                ") { %out:", test.results.size(), " = mf.kernel(",
                spell(test.inputs, "N", argument), ") ", test.space, " : (",
                spell(test.inputs, "T", input), ") -> (", resultTypes, ") { ^bb0(",
                spell(test.inputs, "N: T", input), "):\n", test.body, "\nmf.yield ",
                spell(test.results, "N", result), " : ", resultTypes, " }\nreturn }");
}

Expected<LoweredKernel> lower(const TestKernel &test) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<MFDialect>();
  mlir::ParserConfig config(&context, /*verifyAfterParse=*/false);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(toModule(test), config, "test");
  if (!module)
    return Error("the test's kernel does not parse");
  MeshTable meshes(*module);
  auto replicate = [&](mlir::Value value) {
    Sharding replicated = Sharding::replicated(meshes.getMeshes()[0].second, shapeOf(value).size());
    if (!getShardingAttr(value.getType()))
      value.setType(meshes.getType(value.getType(), replicated));
  };
  KernelOp kernel;
  module->walk([&](mlir::Operation *op) {
    llvm::for_each(op->getOperands(), replicate);
    llvm::for_each(op->getResults(), replicate);
    kernel = llvm::isa<KernelOp>(op) ? llvm::cast<KernelOp>(op) : kernel;
  });
  DeviceClass devices(meshes, test.devices);
  return lowerKernel(kernel, devices, test.target, std::vector<SharedBuffer>(test.inPlace ? 1 : 0));
}

template <typename Body>
std::optional<Body> lowerTo(const TestKernel &test) {
  Expected<LoweredKernel> lowered = lower(test);
  const Body *body = lowered.ok() ? std::get_if<Body>(&lowered->body) : nullptr;
  return body ? std::optional(*body) : std::nullopt;
}

} // namespace

std::string TestKernel::describe() const {
  Expected<LoweredKernel> lowered = lower(*this);
  if (!lowered.ok())
    return lowered.error().message();
  if (const auto *loops = std::get_if<LoopKernel>(&lowered->body))
    return toString(*loops);
  if (std::holds_alternative<std::monostate>(lowered->body))
    return "nothing";
  return std::holds_alternative<ProductKernel>(lowered->body) ? "product" : "attention";
}

std::optional<ProductKernel> TestKernel::product() const { return lowerTo<ProductKernel>(*this); }

std::optional<AttentionKernel> TestKernel::attention() const {
  return lowerTo<AttentionKernel>(*this);
}

} // namespace meshfuse::codegen
