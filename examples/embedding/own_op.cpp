// A host with an MLIRContext, a dialect, a pipeline and a kernel of its own.

#include <meshfuse/Compiler/Stages.h>
#include <meshfuse/runtime.h>

#include <mlir/Parser/Parser.h>
#include <mlir/Transforms/Passes.h>

#include <cmath>
#include <iostream>
#include <numeric>

using namespace meshfuse;

/// The largest element of each row. TableGen would do as well; neither needs to know meshfuse.
struct RowMaxOp : mlir::Op<RowMaxOp, mlir::OpTrait::OneOperand, mlir::OpTrait::OneResult> {
  using Op::Op;
  static llvm::StringRef getOperationName() { return "demo.row_max"; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
};

struct DemoDialect : mlir::Dialect {
  explicit DemoDialect(mlir::MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<DemoDialect>()) {
    addOperations<RowMaxOp>();
  }
  static llvm::StringRef getDialectNamespace() { return "demo"; }
};

/// Rows are parallel. Columns may be split too, and the results are then pending maxima.
struct RowMaxRule : ShardingRuleOpInterface::ExternalModel<RowMaxRule, RowMaxOp> {
  ShardingRule getShardingRule(mlir::Operation *op) const {
    auto shape = llvm::cast<mlir::ShapedType>(op->getOperand(0).getType()).getShape();
    ShardingRule rule = ShardingRule::whole(op);
    rule.operands[0][0] = rule.results[0][0] = rule.addFactor(shape[0]);
    rule.operands[0][1] = rule.addFactor(shape[1], Factor::Kind::Reduced, Reduction::Max);
    return rule;
  }
};

/// Runs on one device's shards.
Status rowMax(const CustomCall &call) {
  Shape shape = call.inputs[0].box.shape();
  const auto *row = static_cast<const float *>(call.inputs[0].data);
  auto *result = static_cast<float *>(call.outputs[0].data);
  for (int64_t index = 0; index < shape[0]; ++index, row += shape[1])
    result[index] = std::accumulate(row, row + shape[1], -INFINITY, fmaxf);
  return {};
}

constexpr const char *kProgram = R"(
  mf.mesh @grid = <["a"=2, "b"=2]>
  !x = tensor<3x3xf32, #mf.sharding<@grid, [{"a"}, {"b"}]>>
  func.func @main(%x: !x) -> tensor<3xf32> {
    %largest = "demo.row_max"(%x) : (!x) -> tensor<3xf32>
    %y = mf.neg %largest : tensor<3xf32>
    return %y : tensor<3xf32>
  })";

Expected<Executable> compileProgram() {
  mlir::MLIRContext context;
  context.loadDialect<MFDialect, DemoDialect>();
  RowMaxOp::attachInterface<RowMaxRule>(context);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(kProgram, &context);

  CompileOptions options{.forbidGathers = true};
  mlir::PassManager manager(&context);
  manager.addPass(mlir::createCSEPass()); // the host's own passes
  buildPipeline(manager, getPipelineOptions(options));
  if (!module || mlir::failed(manager.run(*module)))
    return Error("the context's diagnostics say what went wrong");
  return emitExecutable(*module, options);
}

Status run() {
  MF_ASSIGN(Executable executable, compileProgram());
  MF_ASSIGN(Platform platform, Platform::create(Target::CPU));
  MF_ASSIGN(auto executor, Executor::load(platform, executable, {{"demo.row_max", rowMax}}));
  float values[] = {1, 2, 3, 9, 5, 6, 7, 8, 4};
  MF_ASSIGN(Array x, distributeArgument(platform, executable, 0,
                                        HostTensor::view(ElementType::F32, {3, 3}, values)));
  MF_ASSIGN(auto results, executor->run({{x}}));
  MF_ASSIGN(HostTensor y, results[0].assemble());
  for (float value : std::span(reinterpret_cast<const float *>(y.data()), y.size()))
    std::cout << value << '\n'; // -3, -9, -8
  return {};
}

int main() {
  Status status = run();
  if (!status.ok())
    std::cerr << status.error().message() << '\n';
  return status.ok() ? 0 : 1;
}
