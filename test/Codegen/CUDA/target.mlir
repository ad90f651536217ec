// The target's name, the PTX version, and where libdevice comes from.

// REQUIRES: cuda-toolkit
// RUN: rm -rf %t && mkdir -p %t

// RUN: meshfuse-compile %s --target cuda --dump-kernels %t/default
// RUN: cat %t/default/*.ptx | FileCheck %s --check-prefixes=SM80,EXACT
// SM80: .version 7.0
// SM80-NEXT: .target sm_80

// RUN: meshfuse-compile %s --target cuda --arch sm_90 --dump-kernels %t/hopper
// RUN: cat %t/hopper/*.ptx | FileCheck %s --check-prefixes=SM90,EXACT
// RUN: ptxas -arch sm_90 %t/hopper/*.ptx -o %t/kernel.cubin
// SM90: .version 7.8
// SM90-NEXT: .target sm_90

// With a rounding mode, ptxas may not contract the two.
// EXACT: .maxntid 128
// EXACT: mul.rn.f32
// EXACT-NEXT: add.rn.f32

// RUN: not meshfuse-compile %s --target cuda --arch sm_52 -o %t/out.mfx 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown GPU architecture 'sm_52'; choose one of sm_80, {{.*}}sm_90

// RUN: env CUDA_HOME=%t not meshfuse-compile %s --target cuda -o %t/out.mfx 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ABSENT
// ABSENT: needs __nv_erff from libdevice: there is no nvvm/libdevice/libdevice.10.bc in
// ABSENT-SAME: install the CUDA Toolkit, or set CUDA_HOME

// A kernel that does not use libdevice does not need it.
// RUN: sed 's/mf.erf/mf.sqrt/' %s \
// RUN:   | env CUDA_HOME=%t meshfuse-compile - --target cuda -o %t/out.mfx

// RUN: sed 's/tensor<4x/tensor<40000000000000x/g' %s \
// RUN:   | not meshfuse-compile - --target cuda -o %t/out.mfx 2>&1 | FileCheck %s --check-prefix=GRID
// GRID: blocks, and CUDA allows 2147483647

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %product = mf.mul %a, %b : tensor<4xf32>
  %sum = mf.add %product, %b : tensor<4xf32>
  %result = mf.erf %sum : tensor<4xf32>
  return %result : tensor<4xf32>
}
