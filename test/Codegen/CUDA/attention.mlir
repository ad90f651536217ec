// Fused attention: tensor cores for half types, and fused multiply-adds for f32.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Causal, with whole tiles.
// CHECK: attention_mma [bar cp.async.cg ldmatrix mma shfl.sync.bfly st.global.b32]
func.func @main(%q: tensor<1x128x2x64xbf16>,
                %k: tensor<1x128x2x64xbf16>,
                %v: tensor<1x128x2x64xbf16>)
    -> tensor<1x128x2x64xbf16> {
  %y = mf.attention %q, %k, %v causal 0
      : (tensor<1x128x2x64xbf16>, tensor<1x128x2x64xbf16>, tensor<1x128x2x64xbf16>)
      -> tensor<1x128x2x64xbf16>
  return %y : tensor<1x128x2x64xbf16>
}

// -----

// Grouped heads, partial tiles, and first queries that see no key.
// CHECK-NEXT: attention_mma [bar cp.async.cg ldmatrix mma shfl.sync.bfly st.global.b32]
func.func @main(%q: tensor<2x37x6x80xf16>, %k: tensor<2x70x2x80xf16>, %v: tensor<2x70x2x48xf16>)
    -> tensor<2x37x6x48xf16> {
  %y = mf.attention %q, %k, %v causal -5
      : (tensor<2x37x6x80xf16>, tensor<2x70x2x80xf16>, tensor<2x70x2x48xf16>)
      -> tensor<2x37x6x48xf16>
  return %y : tensor<2x37x6x48xf16>
}

// -----

// Enough blocks for two tiles of queries in each warp.
// CHECK-NEXT: attention_mma [bar cp.async.cg ldmatrix mma shfl.sync.bfly st.global.b32]
func.func @main(%q: tensor<1x130x132x16xf16>,
                %k: tensor<1x70x132x16xf16>,
                %v: tensor<1x70x132x16xf16>)
    -> tensor<1x130x132x16xf16> {
  %y = mf.attention %q, %k, %v causal 0
      : (tensor<1x130x132x16xf16>, tensor<1x70x132x16xf16>, tensor<1x70x132x16xf16>)
      -> tensor<1x130x132x16xf16>
  return %y : tensor<1x130x132x16xf16>
}

// -----

// An odd depth is too narrow for asynchronous copies.
// CHECK-NEXT: attention_mma [bar cp.async.ca ld.global.nc.b16 ldmatrix mma shfl.sync.bfly
// CHECK-SAME: st.global.b32 st.shared.b16]
func.func @main(%q: tensor<1x20x1x7xf16>, %k: tensor<1x33x1x7xf16>, %v: tensor<1x33x1x6xf16>)
    -> tensor<1x20x1x6xf16> {
  %y = mf.attention %q, %k, %v scale -0.5
      : (tensor<1x20x1x7xf16>, tensor<1x33x1x7xf16>, tensor<1x33x1x6xf16>) -> tensor<1x20x1x6xf16>
  return %y : tensor<1x20x1x6xf16>
}

// -----

// The greatest depth, with an added mask.
// CHECK-NEXT: attention_mma [bar cp.async.cg ld.global.nc.v2.b16 ldmatrix mma shfl.sync.bfly
// CHECK-SAME: st.global.b32]
func.func @main(%q: tensor<1x65x2x256xbf16>,
                %k: tensor<1x66x1x256xbf16>,
                %v: tensor<1x66x1x256xbf16>,
                %m: tensor<1x2x65x66xbf16>)
    -> tensor<1x65x2x256xbf16> {
  %y = mf.attention %q, %k, %v, %m
      : (tensor<1x65x2x256xbf16>, tensor<1x66x1x256xbf16>, tensor<1x66x1x256xbf16>,
         tensor<1x2x65x66xbf16>)
      -> tensor<1x65x2x256xbf16>
  return %y : tensor<1x65x2x256xbf16>
}

// -----

// One query: the keys are split among blocks, of which the last see none.
// CHECK-NEXT: attention_mma [bar cp.async.cg ldmatrix mma shfl.sync.bfly st.global.v2.b32]
// CHECK-NEXT: attention_merge [ld.global.b32 ld.global.v2.b32 st.global.b16]
func.func @main(%q: tensor<2x1x4x64xf16>, %k: tensor<2x700x1x64xf16>, %v: tensor<2x700x1x64xf16>)
    -> tensor<2x1x4x64xf16> {
  %y = mf.attention %q, %k, %v causal 300
      : (tensor<2x1x4x64xf16>, tensor<2x700x1x64xf16>, tensor<2x700x1x64xf16>)
      -> tensor<2x1x4x64xf16>
  return %y : tensor<2x1x4x64xf16>
}

// -----

// Without keys the result is zero.
// CHECK-NEXT: attention_mma [shfl.sync.bfly st.global.b32]
func.func @main(%q: tensor<1x3x2x16xf16>, %k: tensor<1x0x2x16xf16>, %v: tensor<1x0x2x16xf16>)
    -> tensor<1x3x2x16xf16> {
  %y = mf.attention %q, %k, %v
      : (tensor<1x3x2x16xf16>, tensor<1x0x2x16xf16>, tensor<1x0x2x16xf16>) -> tensor<1x3x2x16xf16>
  return %y : tensor<1x3x2x16xf16>
}

// -----

// In f32: causal, grouped, with partial tiles.
// CHECK-NEXT: attention_fma [bar cp.async.cg ld.shared.v4.b32 shfl.sync.bfly shfl.sync.idx
// CHECK-SAME: st.global.v4.b32]
func.func @main(%q: tensor<1x70x4x64xf32>, %k: tensor<1x90x2x64xf32>, %v: tensor<1x90x2x64xf32>)
    -> tensor<1x70x4x64xf32> {
  %y = mf.attention %q, %k, %v causal 20
      : (tensor<1x70x4x64xf32>, tensor<1x90x2x64xf32>, tensor<1x90x2x64xf32>)
      -> tensor<1x70x4x64xf32>
  return %y : tensor<1x70x4x64xf32>
}

// -----

// In f32: odd depths, and a mask that hides whole rows.
// CHECK-NEXT: attention_fma [bar cp.async.ca ld.global.nc.b8 ld.shared.v4.b32 shfl.sync.bfly
// CHECK-SAME: shfl.sync.idx st.global.b32]
func.func @main(%q: tensor<2x19x1x13xf32>,
                %k: tensor<2x41x1x13xf32>,
                %v: tensor<2x41x1x131xf32>,
                %m: tensor<2x1x19x1xi1>)
    -> tensor<2x19x1x131xf32> {
  %y = mf.attention %q, %k, %v, %m
      : (tensor<2x19x1x13xf32>, tensor<2x41x1x13xf32>, tensor<2x41x1x131xf32>, tensor<2x1x19x1xi1>)
      -> tensor<2x19x1x131xf32>
  return %y : tensor<2x19x1x131xf32>
}

// -----

// In f32: one query, split keys, and a mask of keys.
// CHECK-NEXT: attention_fma [bar cp.async.cg ld.global.nc.b8 ld.shared.v2.b32 ld.shared.v4.b32
// CHECK-SAME: shfl.sync.bfly shfl.sync.idx st.global.v2.b32]
// CHECK-NEXT: attention_merge [ld.global.b32 ld.global.v2.b32 st.global.b32]
func.func @main(%q: tensor<1x1x2x256xf32>,
                %k: tensor<1x515x1x256xf32>,
                %v: tensor<1x515x1x40xf32>,
                %m: tensor<1x1x1x515xi1>)
    -> tensor<1x1x2x40xf32> {
  %y = mf.attention %q, %k, %v, %m
      : (tensor<1x1x2x256xf32>, tensor<1x515x1x256xf32>, tensor<1x515x1x40xf32>,
         tensor<1x1x1x515xi1>)
      -> tensor<1x1x2x40xf32>
  return %y : tensor<1x1x2x40xf32>
}

// -----

// Minus infinity in an added mask hides a key, even one whose score is NaN.
// CHECK: attention_mma
func.func @main(%q: tensor<1x3x1x16xf16>, %r: tensor<1x8x1x16xf16>, %v: tensor<1x8x1x16xf16>)
    -> tensor<1x3x1x16xf16> {
  %shown = mf.slice %r starts [0, 0, 0, 0] : tensor<1x8x1x16xf16> to tensor<1x6x1x16xf16>
  %k = mf.pad %shown starts [0, 0, 0, 0] value (0x7E00 : f16)
      : tensor<1x6x1x16xf16> to tensor<1x8x1x16xf16>
  %m = mf.constant dense<[[[[0.0, 1.0, 0.0, -1.0, 0.0, 0.0, 0xFC00, 0xFC00]]]]>
      : tensor<1x1x1x8xf16>
  %y = mf.attention %q, %k, %v, %m
      : (tensor<1x3x1x16xf16>, tensor<1x8x1x16xf16>, tensor<1x8x1x16xf16>, tensor<1x1x1x8xf16>)
      -> tensor<1x3x1x16xf16>
  return %y : tensor<1x3x1x16xf16>
}
