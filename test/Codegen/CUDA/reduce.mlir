// Reductions along rows, across rows and over everything.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Part of a warp shares a short row.
// CHECK: reduce_rows [ld.global.nc.v4.b32 shfl.sync.bfly st.global.v4.b32]
func.func @main(%x: tensor<67x24xf32>) -> tensor<67x24xf32> {
  %m = mf.reduce max %x dims [1] : tensor<67x24xf32> to tensor<67xf32>
  %mb = mf.broadcast %m dims [0] : tensor<67xf32> to tensor<67x24xf32>
  %d = mf.sub %x, %mb : tensor<67x24xf32>
  %e = mf.exp %d : tensor<67x24xf32>
  %s = mf.reduce sum %e dims [1] : tensor<67x24xf32> to tensor<67xf32>
  %sb = mf.broadcast %s dims [0] : tensor<67xf32> to tensor<67x24xf32>
  %y = mf.div %e, %sb : tensor<67x24xf32>
  return %y : tensor<67x24xf32>
}

// -----

// A warp keeps a row in registers, and needs no barrier.
// CHECK-NEXT: reduce_rows [ld.global.nc.v4.b32 shfl.sync.bfly st.global.v4.b32]
func.func @main(%x: tensor<5x768xbf16>) -> tensor<5x768xbf16> {
  %w = mf.cast %x : tensor<5x768xbf16> to tensor<5x768xf32>
  %m = mf.reduce max %w dims [1] : tensor<5x768xf32> to tensor<5xf32>
  %mb = mf.broadcast %m dims [0] : tensor<5xf32> to tensor<5x768xf32>
  %d = mf.sub %w, %mb : tensor<5x768xf32>
  %e = mf.exp %d : tensor<5x768xf32>
  %s = mf.reduce sum %e dims [1] : tensor<5x768xf32> to tensor<5xf32>
  %sb = mf.broadcast %s dims [0] : tensor<5xf32> to tensor<5x768xf32>
  %y = mf.div %e, %sb : tensor<5x768xf32>
  %z = mf.cast %y : tensor<5x768xf32> to tensor<5x768xbf16>
  return %z : tensor<5x768xbf16>
}

// -----

// Several warps share a row of odd length.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.b32 ld.shared.b32 shfl.sync.bfly st.global.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<3x1001xf32>) -> tensor<3x1001xf32> {
  %m = mf.reduce max %x dims [1] : tensor<3x1001xf32> to tensor<3xf32>
  %mb = mf.broadcast %m dims [0] : tensor<3xf32> to tensor<3x1001xf32>
  %d = mf.sub %x, %mb : tensor<3x1001xf32>
  %e = mf.exp %d : tensor<3x1001xf32>
  %s = mf.reduce sum %e dims [1] : tensor<3x1001xf32> to tensor<3xf32>
  %sb = mf.broadcast %s dims [0] : tensor<3xf32> to tensor<3x1001xf32>
  %y = mf.div %e, %sb : tensor<3x1001xf32>
  return %y : tensor<3x1001xf32>
}

// -----

// The longest row that stays in registers.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.bfly st.global.v4.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<2x16384xf32>) -> tensor<2x16384xf32> {
  %m = mf.reduce max %x dims [1] : tensor<2x16384xf32> to tensor<2xf32>
  %mb = mf.broadcast %m dims [0] : tensor<2xf32> to tensor<2x16384xf32>
  %d = mf.sub %x, %mb : tensor<2x16384xf32>
  %e = mf.exp %d : tensor<2x16384xf32>
  %s = mf.reduce sum %e dims [1] : tensor<2x16384xf32> to tensor<2xf32>
  %sb = mf.broadcast %s dims [0] : tensor<2xf32> to tensor<2x16384xf32>
  %y = mf.div %e, %sb : tensor<2x16384xf32>
  return %y : tensor<2x16384xf32>
}

// -----

// One packet more, and the row is read twice: once for both statistics.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.bfly st.global.v4.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<2x16388xf32>) -> tensor<2x16388xf32> {
  %m = mf.reduce max %x dims [1] : tensor<2x16388xf32> to tensor<2xf32>
  %mb = mf.broadcast %m dims [0] : tensor<2xf32> to tensor<2x16388xf32>
  %d = mf.sub %x, %mb : tensor<2x16388xf32>
  %e = mf.exp %d : tensor<2x16388xf32>
  %s = mf.reduce sum %e dims [1] : tensor<2x16388xf32> to tensor<2xf32>
  %sb = mf.broadcast %s dims [0] : tensor<2xf32> to tensor<2x16388xf32>
  %y = mf.div %e, %sb : tensor<2x16388xf32>
  return %y : tensor<2x16388xf32>
}

// -----

// The running maximum may be minus infinity for long, or to the end, which gives NaN.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.bfly st.global.v4.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<3x20000xf32>) -> tensor<3x20000xf32> {
  %i = mf.iota dim 0 : tensor<3x20000xi32>
  %j = mf.iota dim 1 : tensor<3x20000xi32>
  %n = mf.constant dense<9000> : tensor<3x20000xi32>
  %k = mf.mul %i, %n : tensor<3x20000xi32>
  %p = mf.compare lt %j, %k : (tensor<3x20000xi32>, tensor<3x20000xi32>) -> tensor<3x20000xi1>
  %low = mf.constant dense<0xFF800000> : tensor<3x20000xf32>
  %w = mf.select %p, %x, %low
      : (tensor<3x20000xi1>, tensor<3x20000xf32>, tensor<3x20000xf32>) -> tensor<3x20000xf32>
  %m = mf.reduce max %w dims [1] : tensor<3x20000xf32> to tensor<3xf32>
  %mb = mf.broadcast %m dims [0] : tensor<3xf32> to tensor<3x20000xf32>
  %d = mf.sub %w, %mb : tensor<3x20000xf32>
  %e = mf.exp %d : tensor<3x20000xf32>
  %s = mf.reduce sum %e dims [1] : tensor<3x20000xf32> to tensor<3xf32>
  %sb = mf.broadcast %s dims [0] : tensor<3xf32> to tensor<3x20000xf32>
  %y = mf.div %e, %sb : tensor<3x20000xf32>
  return %y : tensor<3x20000xf32>
}

// -----

// The same in rows so few and so long that blocks share them.
// CHECK-NEXT: reduce_rows_split [bar ld.global.nc.b32 ld.shared.b32 shfl.sync.bfly st.global.b32
// CHECK-SAME: st.shared.b32]
// CHECK-NEXT: reduce_rows [bar ld.global.b32 ld.global.nc.b32 ld.shared.b32 shfl.sync.bfly
// CHECK-SAME: st.global.b32 st.shared.b32]
func.func @main(%x: tensor<3x40001xf32>) -> tensor<3x40001xf32> {
  %i = mf.iota dim 0 : tensor<3x40001xi32>
  %j = mf.iota dim 1 : tensor<3x40001xi32>
  %n = mf.constant dense<9000> : tensor<3x40001xi32>
  %k = mf.mul %i, %n : tensor<3x40001xi32>
  %p = mf.compare lt %j, %k : (tensor<3x40001xi32>, tensor<3x40001xi32>) -> tensor<3x40001xi1>
  %low = mf.constant dense<0xFF800000> : tensor<3x40001xf32>
  %w = mf.select %p, %x, %low
      : (tensor<3x40001xi1>, tensor<3x40001xf32>, tensor<3x40001xf32>) -> tensor<3x40001xf32>
  %m = mf.reduce max %w dims [1] : tensor<3x40001xf32> to tensor<3xf32>
  %mb = mf.broadcast %m dims [0] : tensor<3xf32> to tensor<3x40001xf32>
  %d = mf.sub %w, %mb : tensor<3x40001xf32>
  %e = mf.exp %d : tensor<3x40001xf32>
  %s = mf.reduce sum %e dims [1] : tensor<3x40001xf32> to tensor<3xf32>
  %sb = mf.broadcast %s dims [0] : tensor<3xf32> to tensor<3x40001xf32>
  %y = mf.div %e, %sb : tensor<3x40001xf32>
  return %y : tensor<3x40001xf32>
}

// -----

// Rows so many and so short that a thread takes several.
// CHECK-NEXT: reduce_rows [ld.global.nc.v4.b32 shfl.sync.bfly st.global.v4.b32]
func.func @main(%x: tensor<34001x16xf32>) -> tensor<34001x16xf32> {
  %m = mf.reduce max %x dims [1] : tensor<34001x16xf32> to tensor<34001xf32>
  %mb = mf.broadcast %m dims [0] : tensor<34001xf32> to tensor<34001x16xf32>
  %d = mf.sub %x, %mb : tensor<34001x16xf32>
  %e = mf.exp %d : tensor<34001x16xf32>
  %s = mf.reduce sum %e dims [1] : tensor<34001x16xf32> to tensor<34001xf32>
  %sb = mf.broadcast %s dims [0] : tensor<34001xf32> to tensor<34001x16xf32>
  %y = mf.div %e, %sb : tensor<34001x16xf32>
  return %y : tensor<34001x16xf32>
}

// -----

// Neighbouring threads take neighbouring columns.
// CHECK-NEXT: reduce_columns [bar ld.global.nc.v4.b32 ld.shared.v4.b32 st.global.v4.b32
// CHECK-SAME: st.shared.v4.b32]
func.func @main(%x: tensor<20x136xf32>) -> tensor<20x136xf32> {
  %m = mf.reduce max %x dims [0] : tensor<20x136xf32> to tensor<136xf32>
  %mb = mf.broadcast %m dims [1] : tensor<136xf32> to tensor<20x136xf32>
  %d = mf.sub %x, %mb : tensor<20x136xf32>
  %e = mf.exp %d : tensor<20x136xf32>
  %s = mf.reduce sum %e dims [0] : tensor<20x136xf32> to tensor<136xf32>
  %sb = mf.broadcast %s dims [1] : tensor<136xf32> to tensor<20x136xf32>
  %y = mf.div %e, %sb : tensor<20x136xf32>
  return %y : tensor<20x136xf32>
}

// -----

// Long columns are split among blocks.
// CHECK-NEXT: reduce_columns_split [bar ld.global.nc.v4.b32 ld.shared.v4.b32 st.global.v4.b32
// CHECK-SAME: st.shared.v4.b32]
// CHECK-NEXT: reduce_columns [bar ld.global.v4.b32 ld.shared.v4.b32 st.global.v4.b32
// CHECK-SAME: st.shared.v4.b32]
func.func @main(%x: tensor<1031x260xf32>) -> tensor<260xf32> {
  %y = mf.reduce sum %x dims [0] : tensor<1031x260xf32> to tensor<260xf32>
  return %y : tensor<260xf32>
}

// -----

// Few columns share a warp.
// CHECK-NEXT: reduce_columns [bar ld.global.nc.b64 ld.shared.b64 shfl.sync.bfly st.global.b64
// CHECK-SAME: st.shared.b64]
func.func @main(%x: tensor<999x3xi64>) -> tensor<3xi64> {
  %y = mf.reduce min %x dims [0] : tensor<999x3xi64> to tensor<3xi64>
  return %y : tensor<3xi64>
}

// -----

// A whole tensor is split among blocks.
// CHECK-NEXT: reduce_rows_split [bar ld.global.nc.v2.b64 ld.shared.b64 shfl.sync.bfly
// CHECK-SAME: st.global.b64 st.shared.b64]
// CHECK-NEXT: reduce_rows [bar ld.global.b64 ld.shared.b64 shfl.sync.bfly st.global.b64
// CHECK-SAME: st.shared.b64]
func.func @main(%x: tensor<300x1000xf64>) -> tensor<f64> {
  %y = mf.reduce max %x dims [0, 1] : tensor<300x1000xf64> to tensor<f64>
  return %y : tensor<f64>
}

// -----

// Outer and inner dimensions alternate.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b8 shfl.sync.bfly st.global.b8
// CHECK-SAME: st.shared.b8]
func.func @main(%x: tensor<6x5x7x64xi8>) -> tensor<5xi8> {
  %y = mf.reduce sum %x dims [0, 2, 3] : tensor<6x5x7x64xi8> to tensor<5xi8>
  return %y : tensor<5xi8>
}

// -----

// An empty row gives the identity.
// CHECK-NEXT: elementwise [st.global.b32]
func.func @main(%x: tensor<5x0xf32>) -> tensor<5xf32> {
  %y = mf.reduce max %x dims [1] : tensor<5x0xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

// The generated einsum loads a row of one operand wide, and an element of the other.
// CHECK-NEXT: reduce_columns [bar ld.global.nc.b32 ld.global.nc.v4.b32 ld.shared.v4.b32
// CHECK-SAME: st.global.v4.b32 st.shared.v4.b32]
func.func @main(%a: tensor<33x70xi32>, %b: tensor<70x64xi32>) -> tensor<33x64xi32> {
  %y = mf.einsum "mk,kn->mn" %a, %b : (tensor<33x70xi32>, tensor<70x64xi32>) -> tensor<33x64xi32>
  return %y : tensor<33x64xi32>
}
