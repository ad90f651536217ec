// State changes where it lies. A kernel that only yields its input would be a copy.

// RUN: meshfuse-opt %s --split-input-file --mf-pipeline \
// RUN:   | FileCheck %s --implicit-check-not="mf.yield %arg"
// RUN: meshfuse-check %s --split-input-file

mf.mesh @m = <["x"=2]>
!ring = tensor<64x5xf32, #mf.sharding<@m, [{}, {"x"}]>>
!row = tensor<1x5xf32>
!at = tensor<i32>

// The old rows are read before the update, although their user comes after it.
// CHECK-LABEL: @main
// CHECK-DAG: mf.gather
// CHECK-DAG: mf.slice
// CHECK: mf.scatter
// CHECK: mf.sub
func.func @main(%ring: !ring {mf.alias = 0}, %new: !row) -> (!ring, !row) {
  %at = mf.constant dense<3> : !at
  %old = mf.dynamic_slice %ring, %at dim 0 : (!ring, !at) -> !row
  %same = mf.slice %ring starts [3, 0] : !ring to !row
  %next = mf.dynamic_update %ring, %at, %new dim 0 : (!ring, !at, !row) -> !ring
  %change = mf.sub %new, %old : !row
  %scaled = mf.mul %change, %same : !row
  return %next, %scaled : !ring, !row
}

// -----

mf.mesh @m = <["x"=2]>
!ring = tensor<64x5xf32, #mf.sharding<@m, [{}, {"x"}]>>
!row = tensor<1x5xf32>
!at = tensor<i32>

// A row is read, changed and written back.
// CHECK-LABEL: @main
// CHECK: mf.gather
// CHECK: mf.kernel
// CHECK: mf.scatter
func.func @main(%ring: !ring {mf.alias = 0}, %new: !row) -> !ring {
  %at = mf.constant dense<3> : !at
  %old = mf.dynamic_slice %ring, %at dim 0 : (!ring, !at) -> !row
  %sum = mf.add %old, %new : !row
  %next = mf.dynamic_update %ring, %at, %sum dim 0 : (!ring, !at, !row) -> !ring
  return %next : !ring
}

// -----

mf.mesh @m = <["x"=2]>
!t = tensor<5x8xf32, #mf.sharding<@m, [{"x"}, {}]>>

// State that an elementwise op replaces, two calls down.
// CHECK-LABEL: @inner(%arg0: {{.*}} {mf.alias = 1 : i64}, %arg1: {{.*}} {mf.alias = 0 : i64}
func.func private @inner(%weight: !t, %momentum: !t, %step: !t) -> (!t, !t) attributes {no_inline} {
  %0 = mf.add %momentum, %step : !t
  %1 = mf.sub %weight, %0 : !t
  return %0, %1 : !t, !t
}

func.func private @outer(%weight: !t, %momentum: !t, %step: !t) -> (!t, !t) {
  %0, %1 = mf.call @inner(%weight, %momentum, %step) : (!t, !t, !t) -> (!t, !t)
  return %1, %0 : !t, !t
}

func.func @main(%weight: !t {mf.alias = 0}, %momentum: !t {mf.alias = 1}, %step: !t) -> (!t, !t) {
  %0, %1 = mf.call @outer(%weight, %momentum, %step) : (!t, !t, !t) -> (!t, !t)
  return %0, %1 : !t, !t
}
