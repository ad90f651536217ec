// A bias for a single row is no larger when broadcast, but must still reach its product's epilogue.

// RUN: meshfuse-opt %s --mf-pipeline=cuda | FileCheck %s --implicit-check-not=mf.kernel

!row = tensor<1x64xf32>

// CHECK: mf.kernel
// CHECK: mf.einsum
// CHECK-NEXT: mf.add
func.func @main(%x: !row, %w: tensor<64x64xf32> {mf.weight}, %b: tensor<64xf32> {mf.weight}) -> !row {
  %0 = mf.einsum "bk,kn->bn" %x, %w : (!row, tensor<64x64xf32>) -> !row
  %1 = mf.broadcast %b dims [1] : tensor<64xf32> to !row
  %2 = mf.add %0, %1 : !row
  return %2 : !row
}
