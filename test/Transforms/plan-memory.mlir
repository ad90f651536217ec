// RUN: meshfuse-opt %s --split-input-file --mf-pipeline | FileCheck %s

mf.mesh @m = <["x"=2]>
!t = tensor<3x64x64xf32>
!in = tensor<3x64x64xf32, #mf.sharding<@m, [{"x"}, {}, {}]>>

// Three intermediates fit in the room of two, and each class has its own offsets.
// CHECK-LABEL: @main
// CHECK-SAME: mf.scratch_bytes = array<i64: 65536, 32768>
// CHECK: #mf.buffer<scratch [0, 0]>
// CHECK: #mf.buffer<scratch [32768, 16384]>
// CHECK: #mf.buffer<scratch [0, 0]>
// CHECK: #mf.buffer<result 0>
func.func @main(%x: !in) -> !t {
  %0 = mf.einsum "bij,bjk->bik" %x, %x : (!in, !in) -> !t
  %1 = mf.einsum "bij,bjk->bik" %0, %x : (!t, !in) -> !t
  %2 = mf.einsum "bij,bjk->bik" %1, %x : (!t, !in) -> !t
  %3 = mf.einsum "bij,bjk->bik" %2, %x : (!t, !in) -> !t
  return %3 : !t
}

// -----

!cache = tensor<16x4xf32>
!new = tensor<1x4xf32>

// A callee updates state in place, with no copy and no scratch.
// CHECK-LABEL: @append
// CHECK-SAME: {mf.alias = 0 : i64}
// CHECK-NEXT: mf.kernel{{.*}}#mf.buffer<argument 0>
func.func private @append(%cache: !cache, %at: tensor<i32>, %new: !new) -> !cache attributes {no_inline} {
  %0 = mf.dynamic_update %cache, %at, %new dim 0 : (!cache, tensor<i32>, !new) -> !cache
  return %0 : !cache
}
// CHECK-LABEL: @main
// CHECK-SAME: mf.scratch_bytes = array<i64: 0>
// CHECK-NEXT: mf.call @append(%arg2, {{.*}}#mf.buffer<argument 2>
// CHECK-NEXT: return
func.func @main(%at: tensor<i32>, %new: !new, %cache: !cache {mf.alias = 0}) -> !cache {
  %0 = mf.call @append(%cache, %at, %new) : (!cache, tensor<i32>, !new) -> !cache
  return %0 : !cache
}

// -----

!cache = tensor<16x4xf32>
!new = tensor<1x4xf32>

// An input is only read, so it is copied before the update.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel(%arg0) {{.*}}#mf.buffer<result 0>
// CHECK: mf.kernel{{.*}}#mf.buffer<result 0>
// CHECK: mf.scatter
func.func @main(%cache: !cache, %at: tensor<i32>, %new: !new) -> !cache {
  %0 = mf.dynamic_update %cache, %at, %new dim 0 : (!cache, tensor<i32>, !new) -> !cache
  return %0 : !cache
}

// -----

!t = tensor<8x8xf32>

// An elementwise op overwrites its state, but a transpose must go through scratch.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel(%arg0) {{.*}}#mf.buffer<argument 0>
// CHECK: %[[T:.*]] = mf.kernel(%arg1) {{.*}}#mf.buffer<scratch [0]>
// CHECK: mf.kernel(%[[T]]) {{.*}}#mf.buffer<argument 1>
func.func @main(%a: !t {mf.alias = 0}, %b: !t {mf.alias = 1}) -> (!t, !t) {
  %0 = mf.neg %a : !t
  %1 = mf.transpose %b dims [1, 0] : !t to !t
  return %0, %1 : !t, !t
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<64x64xf32, #mf.sharding<@m, [{"x"}, {}]>>
!whole = tensor<64x64xf32, #mf.sharding<@m, [{}, {}]>>

// What runs while a communication is in flight keeps out of its source.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel{{.*}}#mf.buffer<scratch [0]>
// CHECK: mf.comm.all_gather
// CHECK-NEXT: mf.kernel{{.*}}#mf.buffer<scratch [8192]>
// CHECK: mf.comm.wait
func.func @main(%a: !rows, %w: !whole) -> (!whole, !rows) {
  %0 = mf.einsum "ij,jk->ik" %a, %w : (!rows, !whole) -> !rows
  %1 = mf.reshard %0 : !rows to !whole
  %2 = mf.neg %a : !rows
  %3 = mf.einsum "ij,jk->ik" %2, %w : (!rows, !whole) -> !rows
  return %1, %3 : !whole, !rows
}
