// A host's own op inside a program. examples/embedding/own_op.cpp has a host's own pipeline.

#include "Programs.h"
#include "meshfuse/Compiler/Stages.h"

#include <filesystem>

namespace meshfuse::testing {
namespace {

struct ShiftedOp : mlir::Op<ShiftedOp, mlir::OpTrait::OneOperand, mlir::OpTrait::OneResult,
                            ShardingRuleOpInterface::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShiftedOp)
  using Op::Op;
  static llvm::StringRef getOperationName() { return "host.shifted"; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  ShardingRule getShardingRule() { return ShardingRule::elementwise(*this); }
};

struct HostDialect : mlir::Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HostDialect)
  explicit HostDialect(mlir::MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<HostDialect>()) {
    addOperations<ShiftedOp>();
  }
  static llvm::StringRef getDialectNamespace() { return "host"; }
};

class HostOp : public ::testing::Test {
protected:
  HostOp() { context.loadDialect<HostDialect>(); }

  /// Applies the op to a weight, inside a function.
  mlir::OwningOpRef<mlir::ModuleOp> parse(const std::string &attributes) {
    std::string source = concat(R"(mf.mesh @line = <["x"=2]>
      !t = tensor<3xf32, #mf.sharding<@line, [{"x"}]>>
      func.func private @f(%x: tensor<3xf32>) -> tensor<3xf32> attributes {no_inline} {
        %y = "host.shifted"(%x) )",
                                attributes, R"( : (tensor<3xf32>) -> tensor<3xf32>
        return %y : tensor<3xf32>
      }
      func.func @main(%w: !t {mf.weight}) -> tensor<3xf32> {
        %y = mf.call @f(%w) : (!t) -> tensor<3xf32>
        return %y : tensor<3xf32>
      })");
    return must(parseProgram(source, "host", context));
  }

  mlir::MLIRContext context;
};

TEST_F(HostOp, RunsOnShardsInEveryRun) {
  Executable executable = must(compile(*parse(R"({config = "10"})")));
  EXPECT_THAT(errorOf(Executor::load(cpuPlatform(), executable)), HasSubstr("\"host.shifted\""));
  std::atomic<int64_t> elements = 0;
  CustomKernel kernel = [&](const CustomCall &call) {
    elements += call.inputs[0].box.volume();
    return addKernel(call);
  };
  auto executor = must(Executor::load(cpuPlatform(), executable, {{"host.shifted", kernel}}));
  ASSERT_TRUE(executor->bind({{argumentOf(*executor, 0, {1, 2, 3})}}).ok());
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(resultsOf(*executor, {})[0], (Numbers{11, 12, 13}));
  EXPECT_EQ(elements, 6);
}

TEST_F(HostOp, GivesItsAttributesAsTextAndStaysOffTheDisk) {
  std::string folder = concat(::testing::TempDir(), "meshfuse-host-", getpid());
  CompileCache cache({.directory = folder});
  must(cache.compile(*parse("{by = 2}")));
  Executable executable = must(cache.compile(*parse("{by = 2}")));
  EXPECT_EQ(std::get<CustomStep>(executable.programs[0].steps[0].action).config, "{by = 2 : i64}");
  EXPECT_EQ(cache.statistics().memoryHits, 1);
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST_F(HostOp, IsNotEmittedBeforeThePipeline) {
  EXPECT_THAT(errorOf(emitExecutable(*parse(""), {})), HasSubstr("not been through the pipeline"));
}

} // namespace
} // namespace meshfuse::testing
