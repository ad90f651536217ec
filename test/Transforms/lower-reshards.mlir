// RUN: meshfuse-opt %s --mf-lower-reshards | FileCheck %s

mf.mesh @m = <["x"=2, "y"=2]>
mf.mesh @same = <["x"=2, "y"=2], devices=[0, 1, 2, 3]>
mf.mesh @line = <["x"=3], devices=[6, 5, 4]>
mf.mesh @root = <[], devices=[1]>
!whole = tensor<10x6xf32, #mf.sharding<@m, [{}, {}]>>
!rows = tensor<10x6xf32, #mf.sharding<@m, [{"x", "y"}, {}]>>
!swapped = tensor<10x6xf32, #mf.sharding<@m, [{"y", "x"}, {}]>>
!columns = tensor<10x6xf32, #mf.sharding<@m, [{}, {"x", "y"}]>>
!pending = tensor<10x6xf32, #mf.sharding<@m, [{}, {}], partial = sum{"x", "y"}>>
!root = tensor<10x6xf32, #mf.sharding<@root, [{}, {}]>>
!line = tensor<10x6xf32, #mf.sharding<@line, [{"x"}, {}]>>
!renamed = tensor<10x6xf32, #mf.sharding<@same, [{"x", "y"}, {}]>>

// CHECK-LABEL: @main
func.func @main(%whole: !whole, %rows: !rows, %pending: !pending, %root: !root) {
  // CHECK-NEXT: mf.comm.all_reduce %arg2
  %0 = mf.reshard %pending : !pending to !whole
  // CHECK-NEXT: mf.comm.all_gather %arg1
  %1 = mf.reshard %rows : !rows to !whole
  // CHECK-NEXT: mf.comm.reduce_scatter %arg2
  %2 = mf.reshard %pending : !pending to !rows
  // CHECK-NEXT: mf.comm.all_to_all %arg1
  %3 = mf.reshard %rows : !rows to !columns
  // CHECK-NEXT: mf.comm.broadcast %arg3
  %4 = mf.reshard %root : !root to !whole
  // CHECK-NEXT: mf.comm.reduce %arg2
  %5 = mf.reshard %pending : !pending to !root
  // CHECK-NEXT: mf.comm.gather %arg1
  %6 = mf.reshard %rows : !rows to !root
  // CHECK-NEXT: mf.comm.scatter %arg3
  %7 = mf.reshard %root : !root to !rows
  // CHECK-NEXT: mf.comm.send_recv %arg1
  %8 = mf.reshard %rows : !rows to !swapped
  // CHECK-NEXT: mf.comm.send_recv %arg1
  %9 = mf.reshard %rows : !rows to !line
  // CHECK-NEXT: mf.local_slice %arg0
  %10 = mf.reshard %whole : !whole to !rows
  // CHECK-NEXT: mf.to_partial %arg0
  %11 = mf.reshard %whole : !whole to !pending
  // CHECK-NEXT: mf.reinterpret %arg1
  %12 = mf.reshard %rows : !rows to !renamed
  // Addends do not cross to another mesh: their sum does.
  // CHECK-NEXT: %[[SUM:.*]] = mf.comm.reduce_scatter %arg2
  // CHECK-NEXT: mf.comm.send_recv %[[SUM]]
  %13 = mf.reshard %pending : !pending to !line
  return
}

!over_x = tensor<10x6xf32, #mf.sharding<@m, [{}, {}], partial = max{"x"}>>
!by_y = tensor<10x6xf32, #mf.sharding<@m, [{"y"}, {}]>>

// CHECK-LABEL: @slices_before_reducing
// CHECK-NEXT: mf.local_slice {{.*}} to tensor<10x6xf32, #mf.sharding<@m, [{"y"}, {}], partial = max{"x"}>>
// CHECK-NEXT: mf.comm.all_reduce
// CHECK-NEXT: return
func.func @slices_before_reducing(%a: !over_x) -> !by_y {
  %0 = mf.reshard %a : !over_x to !by_y
  return %0 : !by_y
}
