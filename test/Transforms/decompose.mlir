// RUN: meshfuse-opt %s --mf-decompose | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: meshfuse-opt %s --mf-decompose=keep-attention | FileCheck %s --check-prefixes=CHECK,KEEP

!heads = tensor<1x4x2x8xf32>
!doubles = tensor<1x4x2x8xf64>

func.func @main(%q: !heads, %d: !doubles, %at: tensor<i32>)
    -> (!heads, !doubles, tensor<1x4x2xi32>, tensor<1x2x2x8xf32>) {
  // KEEP: mf.attention
  // ALL: mf.einsum "bshd,bthd->bhst" {{.*}}xf32>
  // ALL: mf.compare le
  // ALL: mf.einsum "bhst,bthd->bshd"
  %a = mf.attention %q, %q, %q causal 0 : (!heads, !heads, !heads) -> !heads
  // No fused kernel takes f64.
  // CHECK: mf.einsum "bshd,bthd->bhst" {{.*}}xf64>
  // CHECK: mf.einsum "bhst,bthd->bshd"
  %b = mf.attention %d, %d, %d : (!doubles, !doubles, !doubles) -> !doubles
  // CHECK: mf.reduce max %arg0 dims [3]
  // CHECK: mf.reduce min
  %c = mf.argmax %q dim 3 : !heads to tensor<1x4x2xi32>
  // CHECK: mf.gather %arg0, {{.*}} dim 1
  %e = mf.dynamic_slice %q, %at dim 1 : (!heads, tensor<i32>) -> tensor<1x2x2x8xf32>
  return %a, %b, %c, %e : !heads, !doubles, tensor<1x4x2xi32>, tensor<1x2x2x8xf32>
}
