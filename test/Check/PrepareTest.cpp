// What a host can do that the command line cannot, and how tolerances follow from a program.

#include "meshfuse/Check/Prepare.h"

#include <gmock/gmock.h>

namespace meshfuse::check {
namespace {

Expected<Case> prepare(std::string_view source, PrepareOptions options = {}) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  MF_ASSIGN(auto module, parseProgram(source, "test.mlir", context));
  options.arguments.randomSeed = 0;
  return prepareCase(*module, options);
}

TEST(Prepare, ToleranceIsThatOfTheLeastPreciseRounding) {
  Expected<Case> testCase = prepare(R"(
    !single = tensor<4xf32>
    !half = tensor<4xbf16>
    func.func private @exp(%x: !half) -> !half {
      %y = mf.exp %x : !half
      return %y : !half
    }
    func.func @main(%x: !single) -> (!single, !single, !single, !half) {
      %half = mf.cast %x : !single to !half
      %only_cast = mf.cast %half : !half to !single
      %in_single = mf.exp %only_cast : !single
      %exp = func.call @exp(%half) : (!half) -> !half
      %in_half = mf.cast %exp : !half to !single
      %narrowed = mf.cast %in_single : !single to !half
      return %only_cast, %in_single, %in_half, %narrowed : !single, !single, !single, !half
    })");
  ASSERT_TRUE(testCase.ok()) << testCase.error().message();
  std::vector<double> tolerances;
  for (const Expectation &result : testCase->runs[0])
    tolerances.push_back(result.tolerance);
  EXPECT_THAT(tolerances, testing::ElementsAre(0, 1e-5, 1.6e-2, 1.6e-2));
}

TEST(Prepare, ChecksACustomKernelAgainstACustomFunction) {
  PrepareOptions options = {.compile = CompileOptions()};
  options.customFunctions["add"] = [](std::string_view config, auto inputs, auto outputs) {
    for (size_t i = 0; i < inputs[0]->elements.size(); ++i)
      outputs[0].elements[i] =
          reference::Element(inputs[0]->elements[i].integer() + config[0] - '0');
    return Status();
  };
  Expected<Case> testCase = prepare(R"(
    mf.mesh @m = <["x"=2]>
    !t = tensor<5xi32, #mf.sharding<@m, [{"x"}]>>
    func.func @main(%x: !t) -> !t {
      %y = mf.custom_call "add"(%x) factors "a->a" config "3" : (!t) -> !t
      return %y : !t
    })",
                                    options);
  ASSERT_TRUE(testCase.ok()) << testCase.error().message();

  for (int32_t addend : {3, 4}) {
    CustomKernel kernel = [addend](const CustomCall &call) {
      std::span input(static_cast<int32_t *>(call.inputs[0].data), call.inputs[0].box.volume());
      std::ranges::transform(input, static_cast<int32_t *>(call.outputs[0].data),
                             [&](int32_t x) { return x + addend; });
      return Status();
    };
    Expected<Report> report =
        runCase(*Platform::create(Target::CPU), *testCase, {.customKernels = {{"add", kernel}}});
    ASSERT_TRUE(report.ok()) << report.error().message();
    EXPECT_EQ(report->passed, addend == 3) << report->text;
  }
}

TEST(Prepare, RefusesATensorThatTheHostCannotHold) {
  Expected<Case> testCase = prepare(R"(
    func.func @main() -> tensor<1000000x1000000xi8> {
      %x = mf.iota dim 0 : tensor<1000000x1000000xi8>
      return %x : tensor<1000000x1000000xi8>
    })");
  ASSERT_FALSE(testCase.ok());
  EXPECT_THAT(testCase.error().message(), testing::HasSubstr("test.mlir:3:12: a tensor of shape"));
}

} // namespace
} // namespace meshfuse::check
