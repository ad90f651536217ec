// A row that fits stays in registers: each of 512 threads loads its 32 elements once, and takes
// each exponential once. Two such blocks share a multiprocessor.

// REQUIRES: cuda-toolkit
// RUN: rm -rf %t && meshfuse-compile %s --target cuda --dump-kernels %t
// RUN: cat %t/*.ptx | FileCheck %s --implicit-check-not=ld.global --implicit-check-not=ex2.approx

// CHECK: .maxntid 512
// CHECK-NEXT: .minnctapersm 2
// CHECK-COUNT-8: ld.global.nc.v4
// CHECK-COUNT-32: ex2.approx
func.func @main(%x: tensor<4096x16384xf32>) -> tensor<4096x16384xf32> {
  %m = mf.reduce max %x dims [1] : tensor<4096x16384xf32> to tensor<4096xf32>
  %mb = mf.broadcast %m dims [0] : tensor<4096xf32> to tensor<4096x16384xf32>
  %d = mf.sub %x, %mb : tensor<4096x16384xf32>
  %e = mf.exp %d : tensor<4096x16384xf32>
  %s = mf.reduce sum %e dims [1] : tensor<4096x16384xf32> to tensor<4096xf32>
  %sb = mf.broadcast %s dims [0] : tensor<4096xf32> to tensor<4096x16384xf32>
  %y = mf.div %e, %sb : tensor<4096x16384xf32>
  return %y : tensor<4096x16384xf32>
}
