// A pass that runs too early names the one that is missing.

// RUN: not meshfuse-opt %s --mf-propagate-shardings 2>&1 | FileCheck %s -DPASS=decompose
// RUN: not meshfuse-opt %s --mf-decompose --mf-insert-reshards 2>&1 \
// RUN:   | FileCheck %s -DPASS=propagate-shardings
// RUN: meshfuse-opt %s --mf-decompose --mf-propagate-shardings --mf-insert-reshards > %t
// RUN: not meshfuse-opt %t --mf-segment 2>&1 | FileCheck %s -DPASS=lower-reshards
// RUN: not meshfuse-opt %t --mf-lower-reshards --mf-schedule 2>&1 | FileCheck %s -DPASS=segment
// RUN: not meshfuse-opt %t --mf-lower-reshards --mf-segment --mf-plan-memory 2>&1 \
// RUN:   | FileCheck %s -DPASS=schedule
// RUN: not meshfuse-opt %t --mf-lower-reshards --mf-segment --mf-schedule --mf-plan-memory 2>&1 \
// RUN:   | FileCheck %s -DPASS=classify-devices

// CHECK: error: {{.*}} needs --mf-[[PASS]] first

mf.mesh @m = <["x"=2]>
!split = tensor<8xf32, #mf.sharding<@m, [{"x"}]>>

func.func @main(%a: !split) -> tensor<i32> {
  %0 = mf.argmax %a dim 0 : !split to tensor<i32>
  return %0 : tensor<i32>
}
