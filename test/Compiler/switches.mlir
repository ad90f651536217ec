// The tool's switches reach the passes, and warnings reach the user.

// RUN: meshfuse-compile %s --report 2>&1 | FileCheck %s --check-prefixes=WARN,WIDE
// RUN: meshfuse-compile %s --report --reduce-in-half 2>&1 | FileCheck %s --check-prefixes=WARN,HALF
// RUN: not meshfuse-compile %s --report --forbid-gathers 2>&1 | FileCheck %s --check-prefix=FORBID

mf.mesh @line = <["x"=2]>
!rows = tensor<1024x1024xbf16, #mf.sharding<@line, [{"x"}, {}]>>
!sums = tensor<1024xbf16, #mf.sharding<@line, [{}]>>

func.func @main(%x: !rows) -> (!sums, !rows) {
  %sums = mf.reduce sum %x dims [0] : !rows to !sums
  // WARN: meshfuse-compile: warning: {{.*}}switches.mlir:[[@LINE+2]]:13: {{.*}}gather
  // FORBID: meshfuse-compile: error: {{.*}}switches.mlir:[[@LINE+1]]:13: {{.*}}gather
  %sorted = mf.custom_call "sort"(%x) : (!rows) -> !rows
  return %sums, %sorted : !sums, !rows
}

// WIDE: all-reduce moves 8.0 KiB for 4.0 KiB
// HALF: all-reduce moves 4.0 KiB for 2.0 KiB
