// RUN: meshfuse-opt %s --mf-overlap-products | FileCheck %s --check-prefix=SMALL
// RUN: meshfuse-opt %s --mf-overlap-products="link-rate=1e5 flop-rate=1e6 chunk-cost=1e-3" > %t
// RUN: FileCheck %s < %t
// RUN: meshfuse-opt %t --mf-segment --mf-schedule | FileCheck %s --check-prefix=ORDER

mf.mesh @m = <["x"=2]>
!rows = tensor<8x16xf32, #mf.sharding<@m, [{"x"}, {}]>>
!whole = tensor<8x16xf32, #mf.sharding<@m, [{}, {}]>>
!wide = tensor<8x32xf32, #mf.sharding<@m, [{}, {"x"}]>>
!pending = tensor<8x16xf32, #mf.sharding<@m, [{}, {}], partial = sum{"x"}>>
!up = tensor<16x32xf32, #mf.sharding<@m, [{}, {"x"}]>>
!down = tensor<32x16xf32, #mf.sharding<@m, [{"x"}, {}]>>

// At a GPU's rates, so little is not worth cutting.
// SMALL-NOT: mf.slice

// CHECK-COUNT-2: mf.comm.all_gather {{.*}} to tensor<4x16xf32
// CHECK-COUNT-2: mf.einsum {{.*}} -> tensor<4x32xf32
// CHECK: mf.concat {{.*}} dim 1
// CHECK: mf.einsum {{.*}} -> tensor<4x16xf32
// CHECK-NEXT: mf.comm.reduce_scatter
// CHECK-NEXT: mf.einsum
// CHECK-NEXT: mf.comm.reduce_scatter

// ORDER-COUNT-2: mf.comm.all_gather
// ORDER: mf.comm.wait
// ORDER: mf.einsum
// ORDER: mf.comm.wait
// ORDER: mf.einsum
// ORDER: mf.comm.reduce_scatter
// ORDER-NOT: mf.comm.wait
// ORDER: mf.einsum
func.func @main(%x: !rows, %up: !up, %down: !down) -> !rows {
  %0 = mf.comm.all_gather %x : !rows to !whole
  %1 = mf.einsum "bd,df->bf" %0, %up : (!whole, !up) -> !wide
  %2 = mf.gelu %1 : !wide
  %3 = mf.einsum "bf,fd->bd" %2, %down : (!wide, !down) -> !pending
  %4 = mf.comm.reduce_scatter %3 : !pending to !rows
  return %4 : !rows
}
