// RUN: meshfuse-opt %s --mf-propagate-shardings --mf-lay-out-products | FileCheck %s

mf.mesh @m = <[]>
!cube = tensor<8x8x8xf32>
!square = tensor<8x8xf32>

// CHECK-LABEL: @main
func.func @main(%a: !cube, %b: !cube) -> (!cube, !square, !cube) {
  // CHECK-NEXT: mf.einsum "shd,thd->hst" %arg0, %arg1
  %0 = mf.einsum "shd,thd->hst" %a, %b : (!cube, !cube) -> !cube
  // The contracted letters are apart.
  // CHECK-NEXT: %[[A:.*]] = mf.transpose %arg0 dims [1, 0, 2]
  // CHECK-NEXT: mf.einsum "shd,hdo->so" %[[A]], %arg1
  %1 = mf.einsum "hsd,hdo->so" %a, %b : (!cube, !cube) -> !square
  // The result ends in a batch letter.
  // CHECK-NEXT: %[[C:.*]] = mf.einsum "bik,bkj->bij"
  // CHECK-NEXT: mf.transpose %[[C]] dims [1, 2, 0]
  %2 = mf.einsum "bik,bkj->ijb" %a, %b : (!cube, !cube) -> !cube
  return %0, %1, %2 : !cube, !square, !cube
}
