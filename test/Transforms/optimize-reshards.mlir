// RUN: meshfuse-opt %s --mf-optimize-reshards --mf-lower-reshards | FileCheck %s

mf.mesh @m = <["x"=4]>
#whole = #mf.sharding<@m, [{}, {}]>
#rows = #mf.sharding<@m, [{"x"}, {}]>
!whole = tensor<8x8xf32, #whole>
!rows = tensor<8x8xf32, #rows>
!columns = tensor<8x8xf32, #mf.sharding<@m, [{}, {"x"}]>>
!pending = tensor<8x8xf32, #mf.sharding<@m, [{}, {}], partial = sum{"x"}>>

// CHECK-LABEL: @main
// CHECK-NEXT: mf.comm.all_to_all %arg0
// CHECK-NEXT: return
func.func @main(%a: !rows) -> !columns {
  %0 = mf.reshard %a : !rows to !whole
  %1 = mf.reshard %0 : !whole to !columns
  return %1 : !columns
}

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %arg0
func.func @there_and_back(%a: !rows) -> !rows {
  %0 = mf.reshard %a : !rows to !columns
  %1 = mf.reshard %0 : !columns to !rows
  return %1 : !rows
}

// CHECK-LABEL: @reduce_then_slice
// CHECK-NEXT: mf.comm.reduce_scatter %arg0
// CHECK-NEXT: return
func.func @reduce_then_slice(%a: !pending) -> !rows {
  %0 = mf.reshard %a : !pending to !whole
  %1 = mf.reshard %0 : !whole to !rows
  return %1 : !rows
}

// CHECK-LABEL: @shared
// CHECK-NEXT: %[[WHOLE:.*]] = mf.comm.all_gather %arg0
// CHECK-NEXT: mf.local_slice %[[WHOLE]]
// CHECK-NEXT: return
func.func @shared(%a: !rows) -> (!columns, !whole) {
  %0 = mf.reshard %a : !rows to !columns
  %1 = mf.reshard %a : !rows to !whole
  return %0, %1 : !columns, !whole
}

// CHECK-LABEL: @narrowing
// CHECK-NEXT: mf.cast %arg0
// CHECK-NEXT: mf.comm.all_gather {{.*}}bf16
func.func @narrowing(%a: !rows) -> tensor<8x8xbf16, #whole> {
  %0 = mf.reshard %a : !rows to !whole
  %1 = mf.cast %0 : !whole to tensor<8x8xbf16, #whole>
  return %1 : tensor<8x8xbf16, #whole>
}

// Addends must not be rounded one by one.
// CHECK-LABEL: @narrowing_a_sum
// CHECK-NEXT: mf.comm.all_reduce %arg0
// CHECK-NEXT: mf.cast
func.func @narrowing_a_sum(%a: !pending) -> tensor<8x8xbf16, #whole> {
  %0 = mf.reshard %a : !pending to !whole
  %1 = mf.cast %0 : !whole to tensor<8x8xbf16, #whole>
  return %1 : tensor<8x8xbf16, #whole>
}

// CHECK-LABEL: @widening
// CHECK-NEXT: mf.comm.all_gather %arg0
// CHECK-NEXT: mf.cast
func.func @widening(%a: tensor<8x8xbf16, #rows>) -> !whole {
  %0 = mf.cast %a : tensor<8x8xbf16, #rows> to !rows
  %1 = mf.reshard %0 : !rows to !whole
  return %1 : !whole
}

!vector = tensor<8xf32, #mf.sharding<@m, [{"x"}]>>

// CHECK-LABEL: @broadcast
// CHECK-NEXT: mf.comm.all_gather %arg0
// CHECK-NEXT: mf.broadcast
func.func @broadcast(%a: !vector) -> !whole {
  %0 = mf.broadcast %a dims [0] : !vector to !rows
  %1 = mf.reshard %0 : !rows to !whole
  return %1 : !whole
}

// CHECK-LABEL: @sum_of_partials
// CHECK-NEXT: mf.add %arg0, %arg1
// CHECK-NEXT: mf.sub %{{.*}}, %arg2
// CHECK-NEXT: mf.comm.all_reduce
// CHECK-NEXT: return
func.func @sum_of_partials(%a: !pending, %b: !pending, %c: !pending) -> !whole {
  %0 = mf.reshard %a : !pending to !whole
  %1 = mf.reshard %b : !pending to !whole
  %2 = mf.reshard %c : !pending to !whole
  %3 = mf.add %0, %1 : !whole
  %4 = mf.sub %3, %2 : !whole
  return %4 : !whole
}

// CHECK-LABEL: @product_of_partials
// CHECK-COUNT-2: mf.comm.all_reduce
func.func @product_of_partials(%a: !pending, %b: !pending) -> !whole {
  %0 = mf.reshard %a : !pending to !whole
  %1 = mf.reshard %b : !pending to !whole
  %2 = mf.mul %0, %1 : !whole
  return %2 : !whole
}
