// Independent points.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Whole blocks use only 16-byte accesses.
// CHECK: elementwise [ld.global.nc.v4.b32 st.global.v4.b32]
func.func @main(%x: tensor<16x256xbf16>, %b: tensor<256xbf16>) -> tensor<16x256xbf16> {
  %bb = mf.broadcast %b dims [1] : tensor<256xbf16> to tensor<16x256xbf16>
  %y = mf.add %x, %bb : tensor<16x256xbf16>
  return %y : tensor<16x256xbf16>
}

// -----

// One element more than whole blocks hold goes to a scalar tail.
// CHECK-NEXT: elementwise [ld.global.nc.b32 ld.global.nc.v4.b32 st.global.b32 st.global.v4.b32]
func.func @main(%x: tensor<1025xf32>) -> tensor<1025xf32> {
  %y = mf.tanh %x : tensor<1025xf32>
  return %y : tensor<1025xf32>
}

// -----

// Rows of odd length are still stored 16 bytes at a time.
// CHECK-NEXT: elementwise [ld.global.nc.b32 ld.global.nc.v4.b32 st.global.b32 st.global.v4.b32]
func.func @main(%x: tensor<16x333xf32>, %b: tensor<333xf32>) -> tensor<16x333xf32> {
  %bb = mf.broadcast %b dims [1] : tensor<333xf32> to tensor<16x333xf32>
  %y = mf.add %x, %bb : tensor<16x333xf32>
  return %y : tensor<16x333xf32>
}

// -----

// Enough points for several packets in each thread, and a long tail.
// CHECK-NEXT: elementwise [ld.global.nc.b32 ld.global.nc.v4.b32 st.global.b32 st.global.v4.b32]
func.func @main(%x: tensor<541999xf32>) -> tensor<541999xf32> {
  %y = mf.neg %x : tensor<541999xf32>
  return %y : tensor<541999xf32>
}

// -----

// The wider type decides the lanes, so that both sides are coalesced.
// CHECK-NEXT: elementwise [ld.global.nc.v4.b32 st.global.v2.b32]
func.func @main(%x: tensor<2048xf32>) -> tensor<2048xf16> {
  %y = mf.cast %x : tensor<2048xf32> to tensor<2048xf16>
  return %y : tensor<2048xf16>
}

// -----

// A slice that starts off alignment loads single elements.
// CHECK-NEXT: elementwise [ld.global.nc.b32 st.global.v4.b32]
func.func @main(%x: tensor<8x260xf32>) -> tensor<8x256xf32> {
  %y = mf.slice %x starts [0, 1] : tensor<8x260xf32> to tensor<8x256xf32>
  return %y : tensor<8x256xf32>
}

// -----

// Parts that meet between packets keep their wide loads.
// CHECK-NEXT: elementwise [ld.global.nc.v4.b32 st.global.v4.b32]
func.func @main(%a: tensor<8x96xf32>, %b: tensor<8x160xf32>) -> tensor<8x256xf32> {
  %y = mf.concat %a, %b dim 1 : (tensor<8x96xf32>, tensor<8x160xf32>) -> tensor<8x256xf32>
  return %y : tensor<8x256xf32>
}

// -----

// A border within a packet does not.
// CHECK-NEXT: elementwise [ld.global.nc.b32 st.global.v4.b32]
func.func @main(%x: tensor<8x251xf32>) -> tensor<8x256xf32> {
  %y = mf.pad %x starts [0, 3] value (1.0 : f32) : tensor<8x251xf32> to tensor<8x256xf32>
  return %y : tensor<8x256xf32>
}

// -----

// Gathered rows are wide, and their indices are checked in 64 bits.
// CHECK-NEXT: elementwise [ld.global.nc.b64 ld.global.nc.v4.b32 st.global.v4.b32] i64{{$}}
func.func @main(%t: tensor<50x128xf32>, %r: tensor<32xi64>) -> tensor<32x128xf32> {
  %n = mf.constant dense<60> : tensor<32xi64>
  %i = mf.rem %r, %n : tensor<32xi64>
  %y = mf.gather %t, %i dim 0 : (tensor<50x128xf32>, tensor<32xi64>) -> tensor<32x128xf32>
  return %y : tensor<32x128xf32>
}

// -----

// Sixteen lanes of bytes.
// CHECK-NEXT: elementwise [ld.global.nc.v4.b32 st.global.v4.b32]
func.func @main(%a: tensor<4096xi8>, %b: tensor<4096xi8>) -> tensor<4096xi1> {
  %y = mf.compare lt %a, %b : (tensor<4096xi8>, tensor<4096xi8>) -> tensor<4096xi1>
  return %y : tensor<4096xi1>
}

// -----

// Dividing a packet by one number gives the bits of a full division, from zero to infinity.
// CHECK-NEXT: elementwise [ld.global.nc.b32 ld.global.nc.v4.b32 st.global.b32]
func.func @main(%x: tensor<48x256xf32>, %s: tensor<48xf32>) -> tensor<48x256xi1> {
  %i = mf.iota dim 1 : tensor<48x256xf32>
  %j = mf.iota dim 0 : tensor<48xf32>
  %middle = mf.constant dense<140.0> : tensor<48x256xf32>
  %half = mf.constant dense<24.0> : tensor<48xf32>
  %k = mf.sub %i, %middle : tensor<48x256xf32>
  %l = mf.sub %j, %half : tensor<48xf32>
  %ek = mf.exp %k : tensor<48x256xf32>
  %el = mf.exp %l : tensor<48xf32>
  %a = mf.mul %x, %ek : tensor<48x256xf32>
  %b = mf.mul %s, %el : tensor<48xf32>
  %same = mf.broadcast %b dims [0] : tensor<48xf32> to tensor<48x256xf32>
  %always = mf.compare eq %x, %x : (tensor<48x256xf32>, tensor<48x256xf32>) -> tensor<48x256xi1>
  %each = mf.select %always, %same, %x
      : (tensor<48x256xi1>, tensor<48x256xf32>, tensor<48x256xf32>) -> tensor<48x256xf32>
  %quick = mf.div %a, %same : tensor<48x256xf32>
  %full = mf.div %a, %each : tensor<48x256xf32>
  %y = mf.compare eq %quick, %full : (tensor<48x256xf32>, tensor<48x256xf32>) -> tensor<48x256xi1>
  return %y : tensor<48x256xi1>
}

// -----

// Only libdevice's sine and cosine use local memory. Each kernel has its own copy of their table.
// CHECK-NEXT: elementwise [ld.global.b32 ld.global.nc.v4.b32 ld.local.b32 st.global.v4.b32
// CHECK-SAME: st.local.b32]
// CHECK-NEXT: elementwise [ld.global.b32 ld.global.nc.v4.b32 ld.local.b32 st.global.v4.b32
// CHECK-SAME: st.local.b32]
func.func @main(%x: tensor<512xf32>, %w: tensor<1024xf32>) -> (tensor<512xf32>, tensor<1024xf32>) {
  %y = mf.sin %x : tensor<512xf32>
  %z = mf.cos %w : tensor<1024xf32>
  return %y, %z : tensor<512xf32>, tensor<1024xf32>
}
