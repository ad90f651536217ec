// RUN: meshfuse-opt %s --mf-segment --mf-schedule | FileCheck %s

mf.mesh @m = <["x"=2]>
!rows = tensor<512x512xf32, #mf.sharding<@m, [{"x"}, {}]>>
!whole = tensor<512x512xf32, #mf.sharding<@m, [{}, {}]>>

// Work that comes later in the program goes between the start and the wait.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[STARTED:.*]] = mf.comm.all_gather
// CHECK: mf.sin
// CHECK: %[[DONE:.*]] = mf.comm.wait %[[STARTED]]
// CHECK-NEXT: mf.kernel(%[[DONE]])
func.func @main(%a: !rows, %b: !rows) -> (!whole, !rows) {
  %0 = mf.comm.all_gather %a : !rows to !whole
  %1 = mf.exp %0 : !whole
  %2 = mf.sin %b : !rows
  return %1, %2 : !whole, !rows
}

// CHECK-LABEL: @starts_early
// CHECK: mf.sin
// CHECK: mf.comm.all_gather
// CHECK: mf.cos
// CHECK: mf.comm.wait
func.func @starts_early(%a: !rows, %b: !rows) -> (!rows, !rows, !whole) {
  %0 = mf.sin %b : !rows
  %1 = mf.cos %b : !rows
  %2 = mf.comm.all_gather %a : !rows to !whole
  return %0, %1, %2 : !rows, !rows, !whole
}

!pending = tensor<512xf32, #mf.sharding<@m, [{}], partial = sum{"x"}>>
!vector = tensor<512xf32, #mf.sharding<@m, [{}]>>

// CHECK-LABEL: @bucket
// CHECK-COUNT-2: mf.reduce sum
// CHECK: %[[BUCKET:.*]]:2 = mf.comm.all_reduce
// CHECK-NEXT: mf.comm.wait %[[BUCKET]]#0, %[[BUCKET]]#1
// CHECK-NOT: mf.comm
// CHECK: return
func.func @bucket(%a: !rows, %b: !rows) -> (!vector, !vector) {
  %0 = mf.reduce sum %a dims [0] : !rows to !pending
  %1 = mf.comm.all_reduce %0 : !pending to !vector
  %2 = mf.exp %1 : !vector
  %3 = mf.reduce sum %b dims [0] : !rows to !pending
  %4 = mf.comm.all_reduce %3 : !pending to !vector
  return %2, %4 : !vector, !vector
}

!large = tensor<512x512xf32, #mf.sharding<@m, [{}, {}], partial = sum{"x"}>>

// CHECK-LABEL: @no_bucket
// CHECK-NEXT: mf.comm.all_reduce %arg0 :
// CHECK-NEXT: mf.comm.all_reduce %arg1 :
func.func @no_bucket(%a: !large, %b: !large) -> (!whole, !whole) {
  %0 = mf.comm.all_reduce %a : !large to !whole
  %1 = mf.comm.all_reduce %b : !large to !whole
  return %0, %1 : !whole, !whole
}
