// RUN: meshfuse-opt %s --mf-propagate-shardings --mf-hoist-weight-work | FileCheck %s

mf.mesh @m = <[]>
!t = tensor<4x4xf32>
!v = tensor<4xf32>

// CHECK-LABEL: func private @layer.bind(
// CHECK-NEXT: mf.transpose
// CHECK-NEXT: mf.exp
// CHECK-NEXT: return

// The broadcast would take more memory than its weight, so it stays.
// CHECK-LABEL: func private @layer(
// CHECK-NEXT: mf.mul %arg0, %arg1
// CHECK-NEXT: mf.broadcast %arg2
func.func private @layer(%x: !t, %w: !t, %b: !v) -> !t {
  %0 = mf.transpose %w dims [1, 0] : !t to !t
  %1 = mf.mul %x, %0 : !t
  %2 = mf.exp %b : !v
  %3 = mf.broadcast %2 dims [1] : !v to !t
  %4 = mf.add %1, %3 : !t
  return %4 : !t
}

// CHECK-LABEL: func @main.bind(
// CHECK-SAME: mf.bind = array<i64: 1, 2, 3>
// CHECK-COUNT-2: mf.call @layer.bind(

// State changes, so work on it is no weight work.
// CHECK-LABEL: func @main(
// CHECK-SAME: {mf.prepared = 3 : i64}
// CHECK-NEXT: mf.call @layer(%arg0, %arg5, %arg6)
// CHECK-NEXT: mf.call @layer(%{{.*}}, %arg7, %arg8)
// CHECK-NEXT: mf.neg %arg4
func.func @main(%x: !t, %w0: !t {mf.weight}, %w1: !t {mf.weight}, %b: !v {mf.weight},
                %state: !t {mf.weight, mf.alias = 1}) -> (!t, !t) {
  %0 = mf.call @layer(%x, %w0, %b) : (!t, !t, !v) -> !t
  %1 = mf.call @layer(%0, %w1, %b) : (!t, !t, !v) -> !t
  %2 = mf.neg %state : !t
  return %1, %2 : !t, !t
}
