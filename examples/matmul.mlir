// A first program: a matrix product whose inner dimension is split over two devices.
//
//   build/bin/meshfuse-check examples/matmul.mlir
//   build/bin/meshfuse-compile examples/matmul.mlir -o matmul.mfx --report

mf.mesh @pair = <["x"=2]>

// Types have the shape of the whole tensor. The sharding lists, for each dimension, the mesh axes
// that split it.
!by_columns = tensor<8x64xf32, #mf.sharding<@pair, [{}, {"x"}]>>
!by_rows = tensor<64x16xf32, #mf.sharding<@pair, [{"x"}, {}]>>
!replicated = tensor<8x16xf32, #mf.sharding<@pair, [{}, {}]>>

// Each device can sum over its own half of k. The compiler adds the all-reduce that completes the
// sums, and puts it before the tanh.
func.func @main(%a: !by_columns, %b: !by_rows) -> !replicated {
  %product = mf.einsum "mk,kn->mn" %a, %b : (!by_columns, !by_rows) -> tensor<8x16xf32>
  %result = mf.tanh %product : tensor<8x16xf32> to !replicated
  return %result : !replicated
}
