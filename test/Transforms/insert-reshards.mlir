// RUN: meshfuse-opt %s --split-input-file --verify-diagnostics --mf-insert-reshards | FileCheck %s
// RUN: not meshfuse-opt %s --split-input-file --mf-insert-reshards=forbid-gathers 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FORBID

mf.mesh @m = <["x"=2]>
!whole = tensor<8x8xf32, #mf.sharding<@m, [{}, {}]>>
!rows = tensor<8x8xf32, #mf.sharding<@m, [{"x"}, {}]>>
!columns = tensor<8x8xf32, #mf.sharding<@m, [{}, {"x"}]>>

// CHECK-LABEL: @main
// CHECK-NEXT: %[[SUM:.*]] = mf.einsum {{.*}} partial = sum{"x"}>>
// CHECK-NEXT: mf.reshard %[[SUM]]
// CHECK-NEXT: %[[ROWS:.*]] = mf.reshard %arg0
// CHECK-NEXT: mf.add %[[ROWS]], %arg1
// CHECK-NEXT: mf.mul %[[ROWS]], %arg1
func.func @main(%a: !columns, %b: !rows) -> (!whole, !rows, !rows) {
  %0 = mf.einsum "ik,kj->ij" %a, %b : (!columns, !rows) -> !whole
  %1 = mf.add %a, %b : (!columns, !rows) -> !rows
  %2 = mf.mul %a, %b : (!columns, !rows) -> !rows
  return %0, %1, %2 : !whole, !rows, !rows
}

// -----

mf.mesh @m = <["x"=4]>
!n8 = tensor<800xf32, #mf.sharding<@m, [{"x"}]>>
!n4 = tensor<400xf32, #mf.sharding<@m, [{"x"}]>>
!n12 = tensor<1200xf32, #mf.sharding<@m, [{"x"}]>>

// Along a split dimension, only what must move does.
// CHECK-LABEL: @main
func.func @main(%a: !n8) -> (!n4, !n4, !n12, !n12, !n8) {
  // CHECK-NEXT: %[[PART:.*]] = mf.comm.shift %arg0 offset [3]
  %0 = mf.slice %a starts [3] : !n8 to !n4
  // CHECK-NEXT: mf.slice %arg0 starts [1] steps [2]
  %1 = mf.slice %a starts [1] steps [2] : !n8 to !n4
  // CHECK-NEXT: %[[FIRST:.*]] = mf.comm.shift %arg0 offset [0]
  // CHECK-NEXT: mf.comm.shift %[[PART]] offset [-800] into %[[FIRST]]
  %2 = mf.concat %a, %0 dim 0 : (!n8, !n4) -> !n12
  // CHECK-NEXT: %[[ONES:.*]] = mf.constant dense<1.0
  // CHECK-NEXT: mf.comm.shift %arg0 offset [-2] into %[[ONES]]
  %3 = mf.pad %a starts [2] value (1.0 : f32) : !n8 to !n12
  // CHECK: mf.reshard {{.*}} : tensor<4xf32, #mf.sharding<@m, [{"x"}]>> to tensor<4xf32, #mf.sharding<@m, [{}]>>
  // CHECK: mf.scan sum {{.*}} carry
  %4 = mf.scan sum %a dim 0 : !n8 to !n8
  return %0, %1, %2, %3, %4 : !n4, !n4, !n12, !n12, !n8
}

// -----

mf.mesh @m = <["x"=4]>
!split = tensor<100xf32, #mf.sharding<@m, [{"x"}]>>

// CHECK-LABEL: @main
// CHECK-NEXT: mf.reshard %arg0 {{.*}} to tensor<100xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !split) -> !split {
  // FORBID: insert-reshards.mlir{{.*}}:8: error: 'mf.custom_call' needs all of dimension 0
  // expected-warning @+1 {{needs all of dimension 0 of operand 0, which is split; gathering it moves 1200 bytes}}
  %0 = mf.custom_call "sort"(%a) : (!split) -> !split
  return %0 : !split
}
