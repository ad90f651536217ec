// The compiler as a library, and the executables that it emits.

#include "meshfuse/Compiler/Compiler.h"
#include "meshfuse/Codegen/EmitExecutable.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <gmock/gmock.h>

namespace meshfuse {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kPrelude = R"(mf.mesh @line = <["x"=2]>
  !t = tensor<3xf32, #mf.sharding<@line, [{"x"}]>>
  !p = tensor<3xi1, #mf.sharding<@line, [{"x"}]>>
)";

std::string print(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

/// Emits `main`, on line 3, as if the passes had left it so.
Expected<Executable> emit(const std::string &main) {
  mlir::MLIRContext context;
  std::string source = concat(R"(!t = tensor<3xf32, #mf.sharding<@one, [{}]>>
    module attributes {mf.classes = [array<i32: 0>]} { mf.mesh @one = <["x"=1]>
  )",
                              main, "}");
  MF_ASSIGN(auto module, parseProgram(source, "scheduled", context));
  return codegen::emitExecutable(*module, Target::CPU, {});
}

std::string messageOf(const Expected<Executable> &outcome) {
  return outcome.ok() ? "no error" : outcome.error().message();
}

TEST(Compiler, LeavesAHostsModuleAndHandlerAlone) {
  mlir::MLIRContext context;
  int diagnostics = 0;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &) { ++diagnostics; });
  auto module = parseProgram(concat(kPrelude, R"(func.func @main(%a: !t) -> !t {
    %b = mf.exp %a : !t
    return %b : !t
  })"),
                             "host", context);
  ASSERT_TRUE(module.ok()) << module.error().message();
  std::string before = print(**module);
  EXPECT_EQ(messageOf(compile(**module)), "no error");
  EXPECT_EQ(print(**module), before);

  (**module).lookupSymbol("main")->getRegion(0).front().back().erase();
  EXPECT_THAT(messageOf(compile(**module)), StartsWith("host:"));
  EXPECT_EQ(diagnostics, 0);
  mlir::emitError((**module).getLoc()) << "the host's own";
  EXPECT_EQ(diagnostics, 1);
}

TEST(Emission, GivesTensorsTheirRolesAndStoresConstantsOnce) {
  Expected<Executable> executable = compileSource(concat(kPrelude, R"(
    func.func private @choose(%a: !t, %b: !t) -> !t attributes {no_inline} {
      %p = mf.constant dense<[true, false, true]> : !p
      %c = mf.select %p, %a, %b : (!p, !t, !t) -> !t
      return %c : !t
    }
    func.func @main(%x: !t {mf.name = "x"}, %w: !t {mf.weight}, %s: !t {mf.alias = 1})
        -> (!t {mf.name = "y"}, !t) {
      %p = mf.constant dense<[true, false, true]> : !p
      %y = mf.call @choose(%x, %w) : (!t, !t) -> !t
      %next = mf.select %p, %s, %x : (!p, !t, !t) -> !t
      return %y, %next : !t, !t
    })"),
                                                  "roles");
  ASSERT_EQ(messageOf(executable), "no error");
  std::vector<Role> roles;
  for (const Tensor &tensor : executable->tensors)
    roles.push_back(tensor.role);
  ASSERT_THAT(roles,
              ElementsAre(Role::Input, Role::Weight, Role::State, Role::Output, Role::Constant));
  EXPECT_THAT(executable->arguments, ElementsAre(0, 1, 2));
  EXPECT_THAT(executable->results, ElementsAre(3, 2));
  EXPECT_EQ(executable->tensors[0].name, "x");
  EXPECT_EQ(executable->tensors[3].name, "y");
  EXPECT_THAT(executable->tensors[0].location, StartsWith("roles:10:"));
  EXPECT_THAT(executable->tensors[4].data, ElementsAre(std::byte{1}, std::byte{0}, std::byte{1}));
  EXPECT_EQ(executable->programs.front().parameterCount, 3u);
}

TEST(Emission, RefusesALeftoverOp) {
  EXPECT_THAT(messageOf(emit(
                  R"(func.func @main(%a: !t) -> !t attributes {mf.scratch_bytes = array<i64: 0>} {
    %b = mf.exp %a : !t
    return %b : !t
  })")),
              AllOf(StartsWith("scheduled:4:"), HasSubstr("'mf.exp' is left outside")));
}

TEST(Emission, RefusesAResultThatNothingWrites) {
  EXPECT_THAT(messageOf(emit(
                  R"(func.func @main(%a: !t) -> !t attributes {mf.scratch_bytes = array<i64: 0>} {
    return %a : !t
  })")),
              AllOf(StartsWith("scheduled:4:"), HasSubstr("apart from the memory")));
}

} // namespace
} // namespace meshfuse
