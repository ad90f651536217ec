// The chunks give exactly what the whole gives. With its collectives spelled as reshards, the
// chunked program is a source program again, so it can run beside the original.

// RUN: meshfuse-opt %s --mf-lower-reshards \
// RUN:     --mf-overlap-products="link-rate=1e5 flop-rate=1e6 chunk-cost=1e-3" \
// RUN:   | sed -E 's/mf.comm.(all_gather|reduce_scatter)/mf.reshard/' > %t.chunks.mlir
// RUN: meshfuse-compile %t.chunks.mlir -o %t.chunks.mfx --report | FileCheck %s
// RUN: meshfuse-compile %s -o %t.whole.mfx
// RUN: meshfuse-run %t.chunks.mfx --random-inputs 1 --outputs %t.chunks
// RUN: meshfuse-run %t.whole.mfx --random-inputs 1 --outputs %t.whole
// RUN: cmp %t.chunks/result0.npy %t.whole/result0.npy
// RUN: meshfuse-check %t.chunks.mlir

// CHECK-COUNT-2: transfer all-gather
// CHECK-COUNT-2: transfer reduce-scatter

mf.mesh @m = <["dp"=2, "tp"=2], devices=[2, 0, 3, 1]>
!tokens = tensor<3x24x16xi32, #mf.sharding<@m, [{}, {"dp", "tp"}, {}]>>
!gathered = tensor<3x24x16xi32, #mf.sharding<@m, [{}, {"dp"}, {}]>>
!wide = tensor<3x24x9xi32, #mf.sharding<@m, [{}, {"dp"}, {"tp"}]>>
!pending = tensor<3x24x16xi32, #mf.sharding<@m, [{}, {"dp"}, {}], partial = sum{"tp"}>>
!up = tensor<16x9xi32, #mf.sharding<@m, [{}, {"tp"}]>>
!down = tensor<9x16xi32, #mf.sharding<@m, [{"tp"}, {}]>>

func.func @main(%x: !tokens, %up: !up, %down: !down) -> !tokens {
  %0 = mf.reshard %x : !tokens to !gathered
  %1 = mf.einsum "bsd,df->bsf" %0, %up : (!gathered, !up) -> !wide
  %2 = mf.mul %1, %1 : !wide
  %3 = mf.einsum "bsf,fd->bsd" %2, %down : (!wide, !down) -> !pending
  %4 = mf.reshard %3 : !pending to !tokens
  return %4 : !tokens
}
