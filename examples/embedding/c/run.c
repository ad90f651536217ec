/* Runs the executable that compile.c saves. It links no LLVM. */

#include <meshfuse/CAPI/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void check(MfError *error) {
  if (error) {
    fprintf(stderr, "%s\n", mfErrorMessage(error));
    mfErrorDestroy(error);
    exit(1);
  }
}

int main(int argc, char **argv) {
  MfExecutable *executable;
  MfPlatform *platform;
  MfExecutor *executor;
  check(mfExecutableLoad(argc > 1 ? argv[1] : "product.mfx", &executable));
  check(mfPlatformCreate(mfExecutableGetTarget(executable), NULL, &platform));
  check(mfExecutorCreate(platform, executable, NULL, 0, &executor));

  float w[] = {1, -1, 2, 0, 3, 1}, x[] = {1, 2, 3}, y[2];
  MfArray *weight, *input, *result;
  check(mfArrayDistribute(platform, executable, 0, w, sizeof w, &weight));
  check(mfArrayDistribute(platform, executable, 1, x, sizeof x, &input));
  check(mfExecutorBind(executor, NULL, &weight, 1));
  check(mfExecutorRun(executor, &input, NULL, 1, &result, 1));
  check(mfArrayRead(result, y, sizeof y));
  printf("%g\n%g\n", y[0], y[1]); /* 14, 2 */

  mfArrayDestroy(result);
  mfArrayDestroy(input);
  mfArrayDestroy(weight);
  mfExecutorDestroy(executor);
  mfPlatformDestroy(platform);
  mfExecutableDestroy(executable);
  return 0;
}
