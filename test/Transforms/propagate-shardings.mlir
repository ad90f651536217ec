// RUN: meshfuse-opt %s --split-input-file --mf-propagate-shardings | FileCheck %s

mf.mesh @m = <["x"=2, "y"=2]>
!t = tensor<8x6xf32>
!rows = tensor<8x6xf32, #mf.sharding<@m, [{"x"}, {}]>>
!columns = tensor<8x6xf32, #mf.sharding<@m, [{}, {"y"}]>>

// Forwards, joining what two operands know; and sideways, to the bias.
// CHECK-LABEL: @main
// CHECK-SAME: %arg2: tensor<6xf32, #mf.sharding<@m, [{"y"}]>>) -> tensor<6x8xf32, #mf.sharding<@m, [{"y"}, {"x"}]>>
func.func @main(%a: !rows, %b: !columns, %bias: tensor<6xf32>) -> tensor<6x8xf32> {
  %sum = mf.add %a, %b : (!rows, !columns) -> !t
  %biases = mf.broadcast %bias dims [1] : tensor<6xf32> to !t
  %biased = mf.add %sum, %biases : !t
  %result = mf.transpose %biased dims [1, 0] : !t to tensor<6x8xf32>
  return %result : tensor<6x8xf32>
}

// -----

mf.mesh @m = <["x"=2]>
!t = tensor<8xf32>
!split = tensor<8xf32, #mf.sharding<@m, [{"x"}]>>

// Backwards from a result. What nothing reaches is replicated.
// CHECK-LABEL: @main
// CHECK-SAME: %arg0: tensor<8xf32, #mf.sharding<@m, [{"x"}]>>, %arg1: tensor<8xf32, #mf.sharding<@m, [{}]>>
// CHECK-NOT: mf.reshard
func.func @main(%a: !t, %b: !t) -> (!split, !t) {
  %0 = mf.exp %a : !t
  %1 = mf.neg %0 : !t to !split
  %2 = mf.exp %b : !t
  return %1, %2 : !split, !t
}

// -----

mf.mesh @m = <["x"=4]>
!few = tensor<4x64xf32, #mf.sharding<@m, [{"x"}, {}]>>
!many = tensor<4096x64xf32, #mf.sharding<@m, [{"x"}, {}]>>
!w = tensor<64x64xf32, #mf.sharding<@m, [{}, {"x"}]>>
!v = tensor<64x128xf32, #mf.sharding<@m, [{}, {"x"}]>>

// Both operands want the one axis, and the smaller gives way.
// CHECK-LABEL: @main
// CHECK: mf.einsum {{.*}} -> tensor<4x64xf32, #mf.sharding<@m, [{}, {"x"}]>>
// CHECK: mf.einsum {{.*}} -> tensor<4096x128xf32, #mf.sharding<@m, [{"x"}, {}]>>
func.func @main(%few: !few, %many: !many, %w: !w, %v: !v) -> (tensor<4x64xf32>, tensor<4096x128xf32>) {
  %0 = mf.einsum "bk,kn->bn" %few, %w : (!few, !w) -> tensor<4x64xf32>
  %1 = mf.einsum "bk,kn->bn" %many, %v : (!many, !v) -> tensor<4096x128xf32>
  return %0, %1 : tensor<4x64xf32>, tensor<4096x128xf32>
}

// -----

mf.mesh @m = <["x"=2]>
!in = tensor<8x4xf32, #mf.sharding<@m, [{"x"}, {}]>>
!t = tensor<4xf32>

// A pending sum passes an addition of two, but neither a constant nor a pending maximum a negation.
// CHECK-LABEL: @main
// CHECK: mf.add {{.*}} : tensor<4xf32, #mf.sharding<@m, [{}], partial = sum{"x"}>>
// CHECK: mf.add {{.*}} -> tensor<4xf32, #mf.sharding<@m, [{}]>>
// CHECK: mf.neg {{.*}} partial = max{"x"}>> to tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !in, %b: !in) -> (!t, !t) {
  %0 = mf.reduce sum %a dims [0] : !in to !t
  %1 = mf.reduce sum %b dims [0] : !in to !t
  %2 = mf.add %0, %1 : !t
  %ten = mf.constant dense<10.0> : !t
  %3 = mf.add %2, %ten : !t
  %4 = mf.reduce max %a dims [0] : !in to !t
  %5 = mf.neg %4 : !t
  return %3, %5 : !t, !t
}

// -----

mf.mesh @m = <["tp"=5]>
!heads = tensor<4x12x64xf32, #mf.sharding<@m, [{}, {"tp"}, {}]>>

// Twelve heads over five devices: the unit goes back through the reshape and the product.
// CHECK-LABEL: @main
// CHECK-SAME: %arg1: tensor<8x768xf32, #mf.sharding<@m, [{}, {"tp"} unit 64]>>
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x768xf32>) -> !heads {
  %0 = mf.einsum "bk,kn->bn" %x, %w : (tensor<4x8xf32>, tensor<8x768xf32>) -> tensor<4x768xf32>
  %1 = mf.reshape %0 : tensor<4x768xf32> to !heads
  return %1 : !heads
}

// -----

mf.mesh @first = <["x"=2]>
mf.mesh @second = <["x"=2], devices=[2, 3]>
!t = tensor<8xf32>
!a = tensor<8xf32, #mf.sharding<@first, [{"x"}]>>
!b = tensor<8xf32, #mf.sharding<@second, [{"x"}]>>

// Four calls with two shardings make two functions.
// CHECK: func private @layer(%arg0: tensor<8xf32, #mf.sharding<@first, [{"x"}]>>)
// CHECK: func private @[[OTHER:layer_[0-9]+]](%arg0: tensor<8xf32, #mf.sharding<@second, [{"x"}]>>)
// CHECK-NOT: func private
func.func private @layer(%x: !t) -> !t {
  %y = mf.exp %x : !t
  return %y : !t
}
// CHECK: func @main
// CHECK-COUNT-2: mf.call @layer(
// CHECK-COUNT-2: mf.call @[[OTHER]](
func.func @main(%x: !a) -> !t {
  %0 = mf.call @layer(%x) : (!a) -> !t
  %1 = mf.call @layer(%0) : (!t) -> !t
  %2 = mf.reshard %1 : !t to !b
  %3 = mf.call @layer(%2) : (!b) -> !t
  %4 = mf.call @layer(%3) : (!t) -> !t
  return %4 : !t
}

// -----

mf.mesh @m = <["x"=2]>
!table = tensor<16x8xf32, #mf.sharding<@m, [{"x"}, {}]>>

// The table stays split, though gathering it would move a quarter of the bytes.
// CHECK: func @main
// CHECK: mf.gather {{.*}} partial = sum{"x"}
func.func @main(%table: !table, %ids: tensor<32xi32>) -> tensor<32x8xf32> {
  %0 = mf.gather %table, %ids dim 0 : (!table, tensor<32xi32>) -> tensor<32x8xf32>
  return %0 : tensor<32x8xf32>
}
