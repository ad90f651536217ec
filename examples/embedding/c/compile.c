/* Compiles a sharded program, and saves it to the path that it is given. */

#include <meshfuse/CAPI/Compiler.h>

#include <stdio.h>

static const char kProgram[] =
    "mf.mesh @pair = <[\"tp\"=2]>\n"
    "!w = tensor<3x2xf32, #mf.sharding<@pair, [{\"tp\"}, {}]>>\n"
    "func.func @main(%w: !w {mf.weight}, %x: tensor<3xf32>) -> tensor<2xf32> {\n"
    "  %y = mf.einsum \"k,kn->n\" %x, %w : (tensor<3xf32>, !w) -> tensor<2xf32>\n"
    "  return %y : tensor<2xf32>\n"
    "}";

int main(int argc, char **argv) {
  MfExecutable *executable = NULL;
  MfCompileOptions options = {.target = MfTargetCpu};
  MfError *error = mfCompile(kProgram, sizeof kProgram - 1, "product.mlir", &options, &executable);
  if (!error)
    error = mfExecutableSave(executable, argc > 1 ? argv[1] : "product.mfx");
  int status = error != NULL;
  if (error)
    fprintf(stderr, "%s\n", mfErrorMessage(error));
  mfErrorDestroy(error);
  mfExecutableDestroy(executable);
  return status;
}
