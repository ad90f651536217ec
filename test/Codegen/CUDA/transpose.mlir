// Loads and stores that are contiguous along different dimensions meet in shared memory.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Whole tiles, wide on both sides.
// CHECK: transpose [bar ld.global.nc.v4.b32 ld.shared.b16 st.global.v4.b32 st.shared.b16]
func.func @main(%x: tensor<128x192xbf16>) -> tensor<192x128xbf16> {
  %y = mf.transpose %x dims [1, 0] : tensor<128x192xbf16> to tensor<192x128xbf16>
  return %y : tensor<192x128xbf16>
}

// -----

// Partial tiles on both sides, in a batch.
// CHECK-NEXT: transpose [bar ld.global.nc.b32 ld.shared.b32 st.global.b32 st.shared.b32]
func.func @main(%x: tensor<3x65x127xf32>) -> tensor<3x127x65xf32> {
  %y = mf.transpose %x dims [0, 2, 1] : tensor<3x65x127xf32> to tensor<3x127x65xf32>
  return %y : tensor<3x127x65xf32>
}

// -----

// A short side makes a long tile.
// CHECK-NEXT: transpose [bar ld.global.nc.b32 ld.shared.b32 st.global.v4.b32 st.shared.b32]
func.func @main(%x: tensor<2052x3xf32>) -> tensor<3x2052xf32> {
  %y = mf.transpose %x dims [1, 0] : tensor<2052x3xf32> to tensor<3x2052xf32>
  return %y : tensor<3x2052xf32>
}

// -----

// Short dimensions join to make a side.
// CHECK-NEXT: transpose [bar ld.global.nc.v2.b64 ld.shared.b64 st.global.v2.b64 st.shared.b64]
func.func @main(%x: tensor<4x6x5x8xi64>) -> tensor<8x5x6x4xi64> {
  %y = mf.transpose %x dims [3, 2, 1, 0] : tensor<4x6x5x8xi64> to tensor<8x5x6x4xi64>
  return %y : tensor<8x5x6x4xi64>
}

// -----

// Less than a warp.
// CHECK-NEXT: transpose [bar ld.global.nc.b8 ld.shared.b8 st.global.b8 st.shared.b8]
func.func @main(%x: tensor<2x3xi1>) -> tensor<3x2xi1> {
  %y = mf.transpose %x dims [1, 0] : tensor<2x3xi1> to tensor<3x2xi1>
  return %y : tensor<3x2xi1>
}

// -----

// An update in place may be transposed too.
// CHECK-NEXT: transpose [bar ld.global.v4.b32 ld.shared.b32 st.global.v4.b32 st.shared.b32]
func.func @main(%w: tensor<72x100xf32> {mf.alias = 0}, %g: tensor<100x72xf32>)
    -> tensor<72x100xf32> {
  %t = mf.transpose %g dims [1, 0] : tensor<100x72xf32> to tensor<72x100xf32>
  %y = mf.sub %w, %t : tensor<72x100xf32>
  return %y : tensor<72x100xf32>
}

// -----

// Where the last dimension stays, shared memory is not needed.
// CHECK-NEXT: elementwise [ld.global.nc.v4.b32 st.global.v4.b32]
func.func @main(%x: tensor<16x4x64xf32>) -> tensor<4x16x64xf32> {
  %y = mf.transpose %x dims [1, 0, 2] : tensor<16x4x64xf32> to tensor<4x16x64xf32>
  return %y : tensor<4x16x64xf32>
}

// -----

// One operand is transposed and the other is not.
// CHECK-NEXT: transpose [bar ld.global.nc.v4.b32 ld.shared.b32 st.global.v4.b32 st.shared.b32]
func.func @main(%a: tensor<72x100xf32>, %b: tensor<100x72xf32>) -> tensor<100x72xf32> {
  %t = mf.transpose %a dims [1, 0] : tensor<72x100xf32> to tensor<100x72xf32>
  %y = mf.mul %t, %b : tensor<100x72xf32>
  return %y : tensor<100x72xf32>
}
