// RUN: meshfuse-opt %s --split-input-file --mf-split-products --mf-propagate-shardings \
// RUN:   | FileCheck %s
// RUN: meshfuse-check %s --split-input-file

mf.mesh @m = <["x"=2]>
!x = tensor<4x12xf32>
!w = tensor<12x24xf32, #mf.sharding<@m, [{}, {"x"}]>>
!heads = tensor<4x3x4xf32>
!cache = tensor<4x12xf32, #mf.sharding<@m, [{}, {"x"}]>>

// A fused weight is stored as its parts, and they and the state are split in whole heads.
// CHECK-LABEL: @main
// CHECK-SAME: tensor<12x12xf32, #mf.sharding<@m, [{}, {"x"} unit 4]>> {mf.any_layout, mf.name = "w[:,0:12]", mf.weight}
// CHECK-SAME: tensor<12x12xf32, #mf.sharding<@m, [{}, {"x"} unit 4]>> {mf.any_layout, mf.name = "w[:,12:24]", mf.weight}
// CHECK-SAME: tensor<4x12xf32, #mf.sharding<@m, [{}, {"x"} unit 4]>> {mf.alias = 1
// CHECK-NOT:  mf.slice
// CHECK-NOT:  mf.reshard
func.func @main(%x: !x, %w: !w {mf.name = "w", mf.weight, mf.any_layout},
                %cache: !cache {mf.alias = 1, mf.any_layout}) -> (!heads, !x) {
  %qk = mf.einsum "bd,de->be" %x, %w : (!x, !w) -> tensor<4x24xf32>
  %q = mf.slice %qk starts [0, 0] : tensor<4x24xf32> to !x
  %k = mf.slice %qk starts [0, 12] : tensor<4x24xf32> to !x
  %keys = mf.add %cache, %k : (!cache, !x) -> !x
  %scores = mf.mul %q, %keys : !x
  %heads = mf.reshape %scores : !x to !heads
  return %heads, %keys : !heads, !x
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<2x8xf32, #mf.sharding<@m, [{"x"}, {}]>>
!row = tensor<1x8xf32>

// Slices that leave something out, or that would leave a device empty, are not stored on their own.
// CHECK-LABEL: @main
// CHECK-SAME: mf.name = "partly"
// CHECK-SAME: mf.name = "thin"
func.func @main(%a: tensor<2x8xf32> {mf.name = "partly", mf.weight, mf.any_layout},
                %b: !rows {mf.name = "thin", mf.weight, mf.any_layout}) -> (!row, !row, !row) {
  %a0 = mf.slice %a starts [0, 0] : tensor<2x8xf32> to !row
  %b0 = mf.slice %b starts [0, 0] : !rows to !row
  %b1 = mf.slice %b starts [1, 0] : !rows to !row
  return %a0, %b0, %b1 : !row, !row, !row
}
