// RUN: meshfuse-opt %s --split-input-file --mf-propagate-shardings --mf-insert-reshards \
// RUN:   --mf-lower-reshards > %t
// RUN: meshfuse-opt %t --split-input-file --mf-segment | FileCheck %s --check-prefixes=CHECK,PLAIN \
// RUN:   --implicit-check-not=mf.kernel
// RUN: meshfuse-opt %t --split-input-file --mf-segment=epilogues \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EPILOGUE --implicit-check-not=mf.kernel

mf.mesh @m = <["x"=2]>
!t = tensor<64x32xf32>
!row = tensor<64xf32>
!in = tensor<64x32xf32, #mf.sharding<@m, [{"x"}, {}]>>

// Softmax.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel(%arg0) maps {{\[\[}}0, 1]] inner [1]
func.func @main(%x: !in) -> !t {
  %0 = mf.reduce max %x dims [1] : !in to !row
  %1 = mf.broadcast %0 dims [0] : !row to !t
  %2 = mf.sub %x, %1 : (!in, !t) -> !t
  %3 = mf.exp %2 : !t
  %4 = mf.reduce sum %3 dims [1] : !t to !row
  %5 = mf.broadcast %4 dims [0] : !row to !t
  %6 = mf.div %3, %5 : !t
  return %6 : !t
}

// -----

mf.mesh @m = <["x"=2]>
!t = tensor<64x32xf32>
!row = tensor<64xf32>

// Bias, GELU, residual and layer norm. The residual is a second result.
// CHECK-LABEL: @main
// CHECK-NEXT: :2 = mf.kernel({{.*}}) maps {{\[\[}}0, 1], [0, 1]] inner [1]
func.func @main(%x: !t, %bias: tensor<32xf32>, %residual: !t) -> (!t, !t) {
  %biases = mf.broadcast %bias dims [1] : tensor<32xf32> to !t
  %0 = mf.add %x, %biases : !t
  %1 = mf.gelu_tanh %0 : !t
  %2 = mf.add %1, %residual : !t
  %n = mf.constant dense<32.0> : !row
  %3 = mf.reduce sum %2 dims [1] : !t to !row
  %4 = mf.div %3, %n : !row
  %5 = mf.broadcast %4 dims [0] : !row to !t
  %6 = mf.sub %2, %5 : !t
  %7 = mf.mul %6, %6 : !t
  %8 = mf.reduce sum %7 dims [1] : !t to !row
  %9 = mf.div %8, %n : !row
  %10 = mf.rsqrt %9 : !row
  %11 = mf.broadcast %10 dims [0] : !row to !t
  %12 = mf.mul %6, %11 : !t
  return %2, %12 : !t, !t
}

// -----

mf.mesh @m = <["x"=2]>
!t = tensor<64x32xf32>
!row = tensor<64xf32>
!in = tensor<64x32xf32, #mf.sharding<@m, [{}, {"x"}]>>

// The exponential is used before and after a communication. One kernel for both would be a cycle.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[FIRST:.*]]:2 = mf.kernel(%arg0)
// CHECK: mf.exp
// CHECK: mf.yield
// CHECK: mf.comm.all_reduce %[[FIRST]]#1
// CHECK-NEXT: mf.kernel
// CHECK-NOT: mf.exp
func.func @main(%x: !in) -> !t {
  %0 = mf.exp %x : !in to !t
  %1 = mf.reduce sum %0 dims [1] : !t to !row
  %2 = mf.broadcast %1 dims [0] : !row to !t
  %3 = mf.div %0, %2 : !t
  return %3 : !t
}

// -----

mf.mesh @m = <[]>
!t = tensor<64x32xf32>
!column = tensor<32xf32>

// A costly op is not repeated for every row, rows and columns are not reduced in one kernel, and a
// reshape needs none.
// CHECK-LABEL: @main
// CHECK: mf.kernel
// CHECK: mf.sin
// CHECK: mf.kernel{{.*}} inner [1]
// CHECK: mf.reduce sum
// CHECK: mf.kernel
// CHECK: mf.reduce max
// CHECK: mf.yield
// CHECK: mf.reshape
func.func @main(%x: !t, %angle: !column) -> tensor<8x8xf32> {
  %0 = mf.sin %angle : !column
  %1 = mf.broadcast %0 dims [1] : !column to !t
  %2 = mf.reduce sum %x dims [0] : !t to !column
  %3 = mf.broadcast %2 dims [1] : !column to !t
  %4 = mf.add %1, %3 : !t
  %5 = mf.reduce max %4 dims [1] : !t to tensor<64xf32>
  %6 = mf.reshape %5 : tensor<64xf32> to tensor<8x8xf32>
  return %6 : tensor<8x8xf32>
}

// -----

mf.mesh @m = <[]>
!t = tensor<32x32xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel
// CHECK: mf.einsum
// PLAIN: mf.kernel
// EPILOGUE-NEXT: mf.add
// CHECK: mf.gelu_tanh
func.func @main(%x: !t, %w: !t, %bias: tensor<32xf32>) -> !t {
  %0 = mf.einsum "bk,kn->bn" %x, %w : (!t, !t) -> !t
  %1 = mf.broadcast %bias dims [1] : tensor<32xf32> to !t
  %2 = mf.add %0, %1 : !t
  %3 = mf.gelu_tanh %2 : !t
  return %3 : !t
}

// -----

mf.mesh @m = <[]>
!t = tensor<8x8xf32>
!half = tensor<8x8xbf16>

// A cast that widens, and arithmetic on positions, are repeated rather than stored.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel({{.*}}) -> tensor<8x8xf32
// CHECK-DAG: mf.iota
// CHECK-DAG: mf.cast
// CHECK: mf.exp
// CHECK: mf.kernel({{.*}}) -> tensor<8x8xf32
// CHECK-DAG: mf.iota
// CHECK-DAG: mf.cast
// CHECK: mf.tanh
func.func @main(%x: !half, %first: tensor<f32>) -> (!t, !t) {
  %wide = mf.cast %x : !half to !t
  %rows = mf.iota dim 0 : !t
  %offset = mf.broadcast %first dims [] : tensor<f32> to !t
  %positions = mf.add %rows, %offset : !t
  %0 = mf.mul %wide, %positions : !t
  %1 = mf.exp %0 : !t
  %2 = mf.sub %wide, %positions : !t
  %3 = mf.tanh %2 : !t
  return %1, %3 : !t, !t
}

// -----

mf.mesh @m = <[]>
!t = tensor<1000000xf32>

// One long row is one kernel too: the code generators split it.
// CHECK-LABEL: @main
// CHECK-NEXT: mf.kernel(%arg0) maps {{\[\[}}0]] inner [0]
func.func @main(%x: !t) -> !t {
  %0 = mf.reduce sum %x dims [0] : !t to tensor<f32>
  %1 = mf.broadcast %0 dims [] : tensor<f32> to !t
  %2 = mf.div %x, %1 : !t
  return %2 : !t
}
