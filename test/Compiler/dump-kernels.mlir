// Equal kernels are generated once, and compiling again gives the same file.

// REQUIRES: cuda-toolkit
// RUN: rm -rf %t && meshfuse-compile %s --dump-kernels %t/cpu -o %t.first
// RUN: meshfuse-compile %s -o %t.second && cmp %t.first %t.second
// RUN: meshfuse-compile %s --target cuda --arch sm_90 --dump-kernels %t/cuda
// RUN: ls %t/cpu | FileCheck %s --check-prefix=FILES -DCODE=s --implicit-check-not=k
// RUN: ls %t/cuda | FileCheck %s --check-prefix=FILES -DCODE=ptx --implicit-check-not=k
// RUN: cat %t/cpu/*.loops | FileCheck %s

// FILES: k{{[0-9]}}_exp.loops
// FILES-NEXT: k{{[0-9]}}_exp.[[CODE]]

// CHECK: loops d0 < 32
// CHECK-NEXT: buffers b0: 32 x f32, b1: 32 x f32
// CHECK-NEXT: %0 = load b0[d0] : f32
// CHECK-NEXT: %1 = exp %0 : f32
// CHECK-NEXT: b1[d0] = %1

mf.mesh @left = <["x"=2]>
mf.mesh @right = <["x"=2], devices=[2, 3]>
!rows = tensor<8x8xf32, #mf.sharding<@left, [{"x"}, {}]>>
!columns = tensor<4x16xf32, #mf.sharding<@right, [{}, {"x"}]>>

func.func @main(%a: !rows, %b: !columns) -> (!rows, !columns) {
  %c = mf.exp %a : !rows
  %d = mf.exp %b : !columns
  return %c, %d : !rows, !columns
}
