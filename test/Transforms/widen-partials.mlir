// RUN: meshfuse-opt %s --mf-widen-partials | FileCheck %s

mf.mesh @m = <["x"=2]>
!columns = tensor<4x4xbf16, #mf.sharding<@m, [{}, {"x"}]>>
!rows = tensor<4x4xbf16, #mf.sharding<@m, [{"x"}, {}]>>
!pending = tensor<4x4xbf16, #mf.sharding<@m, [{}, {}], partial = sum{"x"}>>
!whole = tensor<4x4xbf16, #mf.sharding<@m, [{}, {}]>>
!ids = tensor<4xi32, #mf.sharding<@m, [{}]>>

// CHECK-LABEL: @main
func.func @main(%a: !columns, %b: !rows, %ids: !ids) -> (!whole, !whole) {
  // CHECK-NEXT: mf.einsum "ik,kj->ij" %arg0, %arg1 {{.*}} -> tensor<4x4xf32
  // CHECK-NEXT: mf.neg {{.*}} : tensor<4x4xf32
  // CHECK-NEXT: mf.reshard {{.*}} to tensor<4x4xf32
  // CHECK-NEXT: mf.cast {{.*}} to tensor<4x4xbf16
  %0 = mf.einsum "ik,kj->ij" %a, %b : (!columns, !rows) -> !pending
  %1 = mf.neg %0 : !pending
  %2 = mf.reshard %1 : !pending to !whole
  // A lookup adds only zeros, which is exact.
  // CHECK-NEXT: mf.gather {{.*}} -> tensor<4x4xbf16
  // CHECK-NEXT: mf.reshard {{.*}} to tensor<4x4xbf16
  %3 = mf.gather %b, %ids dim 0 : (!rows, !ids) -> !pending
  %4 = mf.reshard %3 : !pending to !whole
  return %2, %4 : !whole, !whole
}
