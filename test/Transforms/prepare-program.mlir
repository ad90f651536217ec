// RUN: meshfuse-opt %s --split-input-file --mf-prepare-program | FileCheck %s

!t = tensor<4x4xf32>

// CHECK: mf.mesh @device0 = <[]>
// CHECK-NOT: @light
func.func private @light(%x: !t) -> !t {
  %y = mf.exp %x : !t
  return %y : !t
}
// CHECK: func private @product
func.func private @product(%x: !t) -> !t {
  %y = mf.einsum "ij,jk->ik" %x, %x : (!t, !t) -> !t
  return %y : !t
}
// CHECK: func private @kept
func.func private @kept(%x: !t) -> !t attributes {no_inline} {
  return %x : !t
}
// CHECK-NOT: @unreached
func.func @unreached(%x: !t) -> !t {
  return %x : !t
}
// CHECK: func @main
// CHECK-NEXT: mf.exp
// CHECK-NEXT: mf.call @product
// CHECK-NEXT: mf.call @kept
func.func @main(%x: !t) -> !t {
  %a = func.call @light(%x) : (!t) -> !t
  %b = func.call @product(%a) : (!t) -> !t
  %c = mf.call @kept(%b) : (!t) -> !t
  return %c : !t
}

// -----

// The sharding of an inlined function's argument stays, as a reshard.
mf.mesh @m = <["x"=2]>
!split = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>

func.func private @light(%x: !split) -> tensor<4xf32> {
  %y = mf.exp %x : !split to tensor<4xf32>
  return %y : tensor<4xf32>
}
// CHECK: func @main
// CHECK-NEXT: mf.reshard %arg0 {{.*}} to tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
// CHECK-NEXT: mf.exp
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = mf.call @light(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
