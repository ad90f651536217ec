// A concat of more inputs than a kernel takes becomes a tree.

// RUN: meshfuse-opt %s --mf-pipeline | FileCheck %s --implicit-check-not=mf.kernel
// RUN: meshfuse-check %s

mf.mesh @m = <["x"=2]>
!a = tensor<3x1xi32, #mf.sharding<@m, [{"x"}, {}]>>
!b = tensor<3x2xi32, #mf.sharding<@m, [{"x"}, {}]>>

// CHECK: mf.kernel{{.*}} -> tensor<3x24xi32
// CHECK: mf.kernel{{.*}} -> tensor<3x28xi32
func.func @main(%a: !a, %b: !b) -> tensor<3x28xi32> {
  %0 = mf.concat %a, %b, %a, %b, %a, %b, %a, %b, %a, %b, %a, %b, %a, %b, %a, %b, %a, %a, %b dim 1
      : (!a, !b, !a, !b, !a, !b, !a, !b, !a, !b, !a, !b, !a, !b, !a, !b, !a, !a, !b)
      -> tensor<3x28xi32>
  return %0 : tensor<3x28xi32>
}
