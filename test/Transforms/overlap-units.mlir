// A chunk may be smaller than the unit of an evenly split operand.

// RUN: meshfuse-opt %s --mf-overlap-products="link-rate=1e5 flop-rate=1e6 chunk-cost=1e-9" \
// RUN:   --mf-segment | FileCheck %s

mf.mesh @m = <["x"=2, "y"=2]>
!wide = tensor<16x32xf32, #mf.sharding<@m, [{"y"} unit 8, {"x"}]>>
!down = tensor<32x16xf32, #mf.sharding<@m, [{"x"}, {}]>>
!pending = tensor<16x16xf32, #mf.sharding<@m, [{"y"}, {}], partial = sum{"x"}>>
!rows = tensor<16x16xf32, #mf.sharding<@m, [{"y", "x"}, {}]>>

// CHECK-COUNT-4: mf.comm.reduce_scatter
func.func @main(%x: !wide, %down: !down) -> !rows {
  %0 = mf.einsum "bf,fd->bd" %x, %down : (!wide, !down) -> !pending
  %1 = mf.comm.reduce_scatter %0 : !pending to !rows
  return %1 : !rows
}
