// Scans along and across rows.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Part of a warp scans a short row.
// CHECK: scan_rows [ld.global.nc.b32 shfl.sync.idx shfl.sync.up st.global.b32]
func.func @main(%x: tensor<9x13xi32>) -> tensor<9x13xi32> {
  %y = mf.scan sum %x dim 1 : tensor<9x13xi32> to tensor<9x13xi32>
  return %y : tensor<9x13xi32>
}

// -----

// A block carries its total from chunk to chunk.
// CHECK-NEXT: scan_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.idx shfl.sync.up
// CHECK-SAME: st.global.v4.b32 st.shared.b32]
func.func @main(%x: tensor<2x9004xi32>) -> tensor<2x9004xi32> {
  %y = mf.scan sum %x dim 1 : tensor<2x9004xi32> to tensor<2x9004xi32>
  return %y : tensor<2x9004xi32>
}

// -----

// A long row is split: one launch finds the totals, and the next scans.
// CHECK-NEXT: scan_rows_split [bar ld.global.nc.b64 ld.shared.b64 shfl.sync.bfly st.global.b64
// CHECK-SAME: st.shared.b64]
// CHECK-NEXT: scan_rows [bar ld.global.b64 ld.global.nc.b64 ld.shared.b64 shfl.sync.bfly
// CHECK-SAME: shfl.sync.idx shfl.sync.up st.global.b64 st.shared.b64 st.shared.v2.b32]
func.func @main(%x: tensor<70001xi64>) -> tensor<70001xi64> {
  %y = mf.scan sum %x dim 0 : tensor<70001xi64> to tensor<70001xi64>
  return %y : tensor<70001xi64>
}

// -----

// Across rows, each thread runs down its own columns.
// CHECK-NEXT: scan_columns [ld.global.nc.v4.b32 st.global.v4.b32]
func.func @main(%x: tensor<19x256xf32>) -> tensor<19x256xf32> {
  %y = mf.scan max %x dim 0 : tensor<19x256xf32> to tensor<19x256xf32>
  return %y : tensor<19x256xf32>
}

// -----

// Few long columns are shared by a block, and split among blocks.
// CHECK-NEXT: scan_columns_split [bar ld.global.nc.v4.b32 ld.shared.v4.b32 shfl.sync.bfly
// CHECK-SAME: st.global.v4.b32 st.shared.v4.b32]
// CHECK-NEXT: scan_columns [bar ld.global.nc.v4.b32 ld.global.v4.b32 ld.shared.v4.b32
// CHECK-SAME: shfl.sync.bfly shfl.sync.idx shfl.sync.up st.global.v4.b32 st.shared.v4.b32]
func.func @main(%x: tensor<9001x4xi32>) -> tensor<9001x4xi32> {
  %y = mf.scan sum %x dim 0 : tensor<9001x4xi32> to tensor<9001x4xi32>
  return %y : tensor<9001x4xi32>
}
