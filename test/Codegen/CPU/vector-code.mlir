// Softmax, and GELU with a layer norm, are whole-register vector code that calls nothing. Each
// computes its exponentials once: later passes take them from the row cache.

// RUN: rm -rf %t && meshfuse-compile %s --arch haswell --dump-kernels %t/avx2
// RUN: meshfuse-compile %s --arch skylake-avx512 --dump-kernels %t/avx512
// RUN: meshfuse-compile %s --arch neoverse-v1 --dump-kernels %t/neon
// RUN: cat %t/avx2/*.s | FileCheck %s --check-prefix=X86 -DREG=ymm --implicit-check-not=call
// RUN: cat %t/avx512/*.s | FileCheck %s --check-prefix=X86 -DREG=zmm --implicit-check-not=call
// RUN: cat %t/neon/*.s | FileCheck %s --check-prefix=NEON --implicit-check-not='{{[[:space:]]bl[[:space:]]}}'

// One shift builds the power of two for each of a tile's four vectors.
// X86:         .type {{.*}},@function
// X86-COUNT-4: vpslld $23, %[[REG]]
// X86-NOT:     vpslld $23
// X86:         .type {{.*}},@function
// X86-COUNT-4: vpslld $23, %[[REG]]
// X86-NOT:     vpslld $23

// NEON:         .type {{.*}},@function
// NEON-COUNT-4: shl v{{.*}}.4s, #23
// NEON-NOT:     shl v{{.*}}.4s, #23
// NEON:         .type {{.*}},@function
// NEON-COUNT-4: shl v{{.*}}.4s, #23
// NEON-NOT:     shl v{{.*}}.4s, #23

mf.mesh @mesh = <["x"=1]>
!scores = tensor<16x512xf32, #mf.sharding<@mesh, [{}, {}]>>
!hidden = tensor<8x768xf32, #mf.sharding<@mesh, [{}, {}]>>

func.func @main(%scores: !scores, %x: !hidden) -> (!scores, !hidden) {
  %max = mf.reduce max %scores dims [1] : !scores to tensor<16xf32>
  %maxima = mf.broadcast %max dims [0] : tensor<16xf32> to !scores
  %shifted = mf.sub %scores, %maxima : !scores
  %exp = mf.exp %shifted : !scores
  %sum = mf.reduce sum %exp dims [1] : !scores to tensor<16xf32>
  %sums = mf.broadcast %sum dims [0] : tensor<16xf32> to !scores
  %softmax = mf.div %exp, %sums : !scores

  %active = mf.gelu_tanh %x : !hidden
  %width = mf.constant dense<768.0> : tensor<8xf32>
  %total = mf.reduce sum %active dims [1] : !hidden to tensor<8xf32>
  %mean = mf.div %total, %width : tensor<8xf32>
  %means = mf.broadcast %mean dims [0] : tensor<8xf32> to !hidden
  %centered = mf.sub %active, %means : !hidden
  %squares = mf.mul %centered, %centered : !hidden
  %spread = mf.reduce sum %squares dims [1] : !hidden to tensor<8xf32>
  %variance = mf.div %spread, %width : tensor<8xf32>
  %factor = mf.rsqrt %variance : tensor<8xf32>
  %factors = mf.broadcast %factor dims [0] : tensor<8xf32> to !hidden
  %normal = mf.mul %centered, %factors : !hidden
  return %softmax, %normal : !scores, !hidden
}
