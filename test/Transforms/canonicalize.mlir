// RUN: meshfuse-opt %s --canonicalize | FileCheck %s

mf.mesh @m = <["x"=2]>
!a = tensor<2x3xf32>
!b = tensor<3x2xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !a) -> !a {
  %0 = mf.cast %x : !a to !a
  %1 = mf.reshard %0 : !a to !a
  %2 = mf.broadcast %1 dims [0, 1] : !a to !a
  %3 = mf.slice %2 starts [0, 0] : !a to !a
  %4 = mf.concat %3 dim 0 : (!a) -> !a
  %5 = mf.pad %4 starts [0, 0] value (1.0 : f32) : !a to !a
  %6 = mf.reduce sum %5 dims [] : !a to !a
  %7 = mf.transpose %6 dims [1, 0] : !a to !b
  %8 = mf.transpose %7 dims [1, 0] : !b to !a
  %9 = mf.reshape %8 : !a to tensor<6xf32>
  %10 = mf.reshape %9 : tensor<6xf32> to !a
  return %10 : !a
}

// CHECK-LABEL: @square_transpose
// CHECK-NEXT: mf.transpose
func.func @square_transpose(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = mf.transpose %x dims [1, 0] : tensor<2x2xf32> to tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: @chains
// CHECK-NEXT: mf.slice %arg0 starts [3] steps [2]
// CHECK-NEXT: mf.broadcast %{{.*}} dims [2]
// CHECK-NEXT: return
func.func @chains(%x: tensor<9xf32>) -> tensor<5x2x3xf32> {
  %0 = mf.slice %x starts [1] : tensor<9xf32> to tensor<8xf32>
  %1 = mf.slice %0 starts [2] steps [2] : tensor<8xf32> to tensor<3xf32>
  %2 = mf.broadcast %1 dims [1] : tensor<3xf32> to !a
  %3 = mf.broadcast %2 dims [1, 2] : !a to tensor<5x2x3xf32>
  return %3 : tensor<5x2x3xf32>
}

// CHECK-LABEL: @splat
// CHECK-NEXT: mf.constant dense<2.000000e+00> : tensor<3x2xf32>
// CHECK-NEXT: return
func.func @splat() -> !b {
  %0 = mf.constant dense<2.0> : tensor<f32>
  %1 = mf.broadcast %0 dims [] : tensor<f32> to !a
  %2 = mf.transpose %1 dims [1, 0] : !a to !b
  return %2 : !b
}

// CHECK-LABEL: @product
// CHECK-NEXT: mf.einsum "ij,kj->ki" %arg0, %arg1
// CHECK-NEXT: return
func.func @product(%x: !a, %w: tensor<4x3xf32>) -> tensor<4x2xf32> {
  %0 = mf.transpose %w dims [1, 0] : tensor<4x3xf32> to tensor<3x4xf32>
  %1 = mf.einsum "ij,jk->ik" %x, %0 : (!a, tensor<3x4xf32>) -> tensor<2x4xf32>
  %2 = mf.transpose %1 dims [1, 0] : tensor<2x4xf32> to tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}

!split = tensor<6xf32, #mf.sharding<@m, [{"x"}]>>

// CHECK-LABEL: @keeps_shardings
// CHECK-COUNT-2: mf.reshape
func.func @keeps_shardings(%x: !a) -> !a {
  %0 = mf.reshape %x : !a to !split
  %1 = mf.reshape %0 : !split to !a
  return %1 : !a
}
