// Sizes that fill a GPU, too large to emulate. Indices take 64 bits only where they must.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// Just under 2^31 elements.
// CHECK: elementwise [ld.global.nc.b16 ld.global.nc.v4.b32 st.global.b16 st.global.v4.b32]{{$}}
func.func @main(%x: tensor<715000x3000xbf16>, %b: tensor<3000xbf16>) -> tensor<715000x3000xbf16> {
  %bb = mf.broadcast %b dims [1] : tensor<3000xbf16> to tensor<715000x3000xbf16>
  %y = mf.add %x, %bb : tensor<715000x3000xbf16>
  return %y : tensor<715000x3000xbf16>
}

// -----

// Just over.
// CHECK-NEXT: elementwise [ld.global.nc.b16 ld.global.nc.v4.b32 st.global.b16 st.global.v4.b32]
// CHECK-SAME: i64{{$}}
func.func @main(%x: tensor<716000x3000xbf16>, %b: tensor<3000xbf16>) -> tensor<716000x3000xbf16> {
  %bb = mf.broadcast %b dims [1] : tensor<3000xbf16> to tensor<716000x3000xbf16>
  %y = mf.add %x, %bb : tensor<716000x3000xbf16>
  return %y : tensor<716000x3000xbf16>
}

// -----

// Rows beyond 2^31 elements.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.bfly st.global.v4.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<65536x50304xbf16>) -> tensor<65536x50304xbf16> {
  %w = mf.cast %x : tensor<65536x50304xbf16> to tensor<65536x50304xf32>
  %m = mf.reduce max %w dims [1] : tensor<65536x50304xf32> to tensor<65536xf32>
  %mb = mf.broadcast %m dims [0] : tensor<65536xf32> to tensor<65536x50304xf32>
  %d = mf.sub %w, %mb : tensor<65536x50304xf32>
  %e = mf.exp %d : tensor<65536x50304xf32>
  %s = mf.reduce sum %e dims [1] : tensor<65536x50304xf32> to tensor<65536xf32>
  %sb = mf.broadcast %s dims [0] : tensor<65536xf32> to tensor<65536x50304xf32>
  %y = mf.div %e, %sb : tensor<65536x50304xf32>
  %z = mf.cast %y : tensor<65536x50304xf32> to tensor<65536x50304xbf16>
  return %z : tensor<65536x50304xbf16>
}

// -----

// The most that a block keeps in registers.
// CHECK-NEXT: reduce_rows [bar ld.global.nc.v4.b32 ld.shared.b32 shfl.sync.bfly st.global.v4.b32
// CHECK-SAME: st.shared.b32]
func.func @main(%x: tensor<8192x16384xbf16>) -> tensor<8192x16384xbf16> {
  %w = mf.cast %x : tensor<8192x16384xbf16> to tensor<8192x16384xf32>
  %m = mf.reduce max %w dims [1] : tensor<8192x16384xf32> to tensor<8192xf32>
  %mb = mf.broadcast %m dims [0] : tensor<8192xf32> to tensor<8192x16384xf32>
  %d = mf.sub %w, %mb : tensor<8192x16384xf32>
  %e = mf.exp %d : tensor<8192x16384xf32>
  %s = mf.reduce sum %e dims [1] : tensor<8192x16384xf32> to tensor<8192xf32>
  %sb = mf.broadcast %s dims [0] : tensor<8192xf32> to tensor<8192x16384xf32>
  %y = mf.div %e, %sb : tensor<8192x16384xf32>
  %z = mf.cast %y : tensor<8192x16384xf32> to tensor<8192x16384xbf16>
  return %z : tensor<8192x16384xbf16>
}

// -----

// The most registers: two tiles of queries for each warp at depth 128.
// CHECK-NEXT: attention_mma [bar cp.async.cg ldmatrix mma shfl.sync.bfly st.global.b32]
func.func @main(%q: tensor<4x4096x32x128xbf16>,
                %k: tensor<4x4096x8x128xbf16>,
                %v: tensor<4x4096x8x128xbf16>)
    -> tensor<4x4096x32x128xbf16> {
  %y = mf.attention %q, %k, %v causal 0
      : (tensor<4x4096x32x128xbf16>, tensor<4x4096x8x128xbf16>, tensor<4x4096x8x128xbf16>)
      -> tensor<4x4096x32x128xbf16>
  return %y : tensor<4x4096x32x128xbf16>
}

// -----

// The most shared memory.
// CHECK-NEXT: attention_fma [bar cp.async.cg ld.shared.v4.b32 shfl.sync.bfly shfl.sync.idx
// CHECK-SAME: st.global.v4.b32]
func.func @main(%q: tensor<4x4096x32x128xf32>,
                %k: tensor<4x4096x8x128xf32>,
                %v: tensor<4x4096x8x128xf32>)
    -> tensor<4x4096x32x128xf32> {
  %y = mf.attention %q, %k, %v causal 0
      : (tensor<4x4096x32x128xf32>, tensor<4x4096x8x128xf32>, tensor<4x4096x8x128xf32>)
      -> tensor<4x4096x32x128xf32>
  return %y : tensor<4x4096x32x128xf32>
}
