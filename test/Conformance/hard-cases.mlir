// Programs that sharding systems are known to get wrong in silence, with the right result on every
// device written out.

// RUN: meshfuse-check %s --split-input-file --print-shards | FileCheck %s --match-full-lines
// RUN: %if emulator %{ %emulate meshfuse-check %s --split-input-file --print-shards --target cuda \
// RUN:   | FileCheck %s --match-full-lines %}

// A partial value meets a constant: 55, not 65.
// CHECK:      device 0 []: 55
// CHECK-NEXT: device 1 []: 55
mf.mesh @m = <["x"=2]>
!rows = tensor<10x1xf32, #mf.sharding<@m, [{"x"}, {}]>>
!scalar = tensor<f32, #mf.sharding<@m, []>>
func.func @main() -> !scalar {
  %x = mf.iota dim 0 : !rows
  %sum = mf.reduce sum %x dims [0, 1] : !rows to tensor<f32>
  %ten = mf.constant dense<10.0> : tensor<f32>
  %r = mf.add %sum, %ten : (tensor<f32>, tensor<f32>) -> !scalar
  return %r : !scalar
}

// -----

// A partial value meets a non-linear op: the norm of the addends [1, 3] and [2, 1].
// CHECK:      device 0 []: 5
// CHECK-NEXT: device 1 []: 5
mf.mesh @m = <["x"=2]>
!rows = tensor<2x2xf32, #mf.sharding<@m, [{"x"}, {}]>>
!addends = tensor<2xf32, #mf.sharding<@m, [{}], partial = sum{"x"}>>
!scalar = tensor<f32, #mf.sharding<@m, []>>
func.func @main() -> !scalar {
  %x = mf.constant dense<[[1.0, 3.0], [2.0, 1.0]]> : !rows
  %v = mf.reduce sum %x dims [0] : !rows to !addends
  %squares = mf.mul %v, %v : (!addends, !addends) -> tensor<2xf32>
  %sum = mf.reduce sum %squares dims [0] : tensor<2xf32> to tensor<f32>
  %r = mf.sqrt %sum : tensor<f32> to !scalar
  return %r : !scalar
}

// -----

// A partial max meets a negation.
// CHECK:      device 0 []: -5
// CHECK-NEXT: device 1 []: -5
mf.mesh @m = <["x"=2]>
!split = tensor<2xf32, #mf.sharding<@m, [{"x"}]>>
!scalar = tensor<f32, #mf.sharding<@m, []>>
func.func @main() -> !scalar {
  %x = mf.constant dense<[1.0, 5.0]> : !split
  %max = mf.reduce max %x dims [0] : !split to tensor<f32>
  %r = mf.neg %max : tensor<f32> to !scalar
  return %r : !scalar
}

// -----

// A value that is partial over two axes ends up split over one of them.
// CHECK:      device 0 [0:2, 0:4]: 4 4 4 4 4 4 4 4
// CHECK-NEXT: device 1 [0:2, 0:4]: 4 4 4 4 4 4 4 4
// CHECK-NEXT: device 2 [2:4, 0:4]: 4 4 4 4 4 4 4 4
// CHECK-NEXT: device 3 [2:4, 0:4]: 4 4 4 4 4 4 4 4
mf.mesh @m = <["a"=2, "b"=2]>
!left = tensor<4x4xf32, #mf.sharding<@m, [{}, {"a", "b"}]>>
!right = tensor<4x4xf32, #mf.sharding<@m, [{"a", "b"}, {}]>>
!rows = tensor<4x4xf32, #mf.sharding<@m, [{"a"}, {}]>>
func.func @main() -> !rows {
  %a = mf.constant dense<1.0> : !left
  %b = mf.constant dense<1.0> : !right
  %r = mf.einsum "mk,kn->mn" %a, %b : (!left, !right) -> !rows
  return %r : !rows
}

// -----

// The mean of uneven shards.
// CHECK:      device 0 []: 5.5
// CHECK-NEXT: device 1 []: 5.5
mf.mesh @m = <["x"=2]>
!rows = tensor<3x4xf32, #mf.sharding<@m, [{"x"}, {}]>>
!scalar = tensor<f32, #mf.sharding<@m, []>>
func.func @main() -> !scalar {
  %flat = mf.iota dim 0 : tensor<12xf32>
  %x = mf.reshape %flat : tensor<12xf32> to !rows
  %sum = mf.reduce sum %x dims [0, 1] : !rows to tensor<f32>
  %count = mf.constant dense<12.0> : tensor<f32>
  %r = mf.div %sum, %count : (tensor<f32>, tensor<f32>) -> !scalar
  return %r : !scalar
}

// -----

// The mean when a shard is empty.
// CHECK:      device 0 []: 1.5
// CHECK-NEXT: device 1 []: 1.5
mf.mesh @m = <["x"=2]>
!rows = tensor<1x4xf32, #mf.sharding<@m, [{"x"}, {}]>>
!scalar = tensor<f32, #mf.sharding<@m, []>>
func.func @main() -> !scalar {
  %x = mf.iota dim 1 : !rows
  %sum = mf.reduce sum %x dims [0, 1] : !rows to tensor<f32>
  %count = mf.constant dense<4.0> : tensor<f32>
  %r = mf.div %sum, %count : (tensor<f32>, tensor<f32>) -> !scalar
  return %r : !scalar
}

// -----

// A maximum with its index. A tie across shards gives the first.
// CHECK:      device 0 [0:2]: 9 9
// CHECK-NEXT: device 1 [0:2]: 9 9
// CHECK:      device 0 [0:2]: 2 1
// CHECK-NEXT: device 1 [0:2]: 2 1
mf.mesh @m = <["x"=2]>
!columns = tensor<2x4xf32, #mf.sharding<@m, [{}, {"x"}]>>
!values = tensor<2xf32, #mf.sharding<@m, [{}]>>
!indices = tensor<2xi64, #mf.sharding<@m, [{}]>>
func.func @main() -> (!values, !indices) {
  %x = mf.constant dense<[[1.0, 2.0, 9.0, 3.0], [1.0, 9.0, 9.0, 9.0]]> : !columns
  %max = mf.reduce max %x dims [1] : !columns to !values
  %index = mf.argmax %x dim 1 : !columns to !indices
  return %max, %index : !values, !indices
}

// -----

// NaN wins a maximum or a minimum, whichever shard holds it.
// CHECK:      device 0 [0:2]: nan nan
// CHECK-NEXT: device 1 [0:2]: nan nan
// CHECK:      device 0 [0:2]: nan nan
// CHECK-NEXT: device 1 [0:2]: nan nan
mf.mesh @m = <["x"=2]>
!columns = tensor<2x2xf32, #mf.sharding<@m, [{}, {"x"}]>>
!whole = tensor<2xf32, #mf.sharding<@m, [{}]>>
func.func @main() -> (!whole, !whole) {
  %x = mf.constant dense<[[1.0, 0x7FC00000], [0x7FC00000, 1.0]]> : !columns
  %max = mf.reduce max %x dims [1] : !columns to !whole
  %min = mf.reduce min %x dims [1] : !columns to !whole
  return %max, %min : !whole, !whole
}

// -----

// A scan across shards: each row counts from 1 to 1024.
// CHECK:      device 0 [0:2, 0:512]: 1 2 3 {{.*}} 511 512 1 2 {{.*}} 511 512
// CHECK-NEXT: device 1 [0:2, 512:1024]: 513 514 {{.*}} 1023 1024 513 514 {{.*}} 1023 1024
// CHECK-NEXT: device 2 [2:4, 0:512]: 1 2 3 {{.*}} 511 512 1 2 {{.*}} 511 512
// CHECK-NEXT: device 3 [2:4, 512:1024]: 513 514 {{.*}} 1023 1024 513 514 {{.*}} 1023 1024
// CHECK-NEXT: device 4 [4:6, 0:512]: 1 2 3 {{.*}} 511 512 1 2 {{.*}} 511 512
// CHECK-NEXT: device 5 [4:6, 512:1024]: 513 514 {{.*}} 1023 1024 513 514 {{.*}} 1023 1024
// CHECK-NEXT: device 6 [6:8, 0:512]: 1 2 3 {{.*}} 511 512 1 2 {{.*}} 511 512
// CHECK-NEXT: device 7 [6:8, 512:1024]: 513 514 {{.*}} 1023 1024 513 514 {{.*}} 1023 1024
mf.mesh @m = <["x"=4, "y"=2]>
!tiles = tensor<8x1024xi32, #mf.sharding<@m, [{"x"}, {"y"}]>>
func.func @main() -> !tiles {
  %x = mf.constant dense<1> : !tiles
  %r = mf.scan sum %x dim 1 : !tiles to !tiles
  return %r : !tiles
}

// -----

// A reshape that cuts through a split dimension.
// CHECK:      device 0 [0:4, 0:6]: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
// CHECK-NEXT: device 1 [4:8, 0:6]: 24 25 26 27 28 29 30 31 32 33 {{.*}} 45 46 47
// CHECK-NEXT: device 2 [8:12, 0:6]: 48 49 50 51 52 53 54 55 56 57 {{.*}} 69 70 71
// CHECK-NEXT: device 3 [12:16, 0:6]: 72 73 74 75 76 77 78 79 80 81 {{.*}} 93 94 95
mf.mesh @m = <["x"=4]>
!columns = tensor<12x8xi32, #mf.sharding<@m, [{}, {"x"}]>>
!rows = tensor<16x6xi32, #mf.sharding<@m, [{"x"}, {}]>>
func.func @main() -> !rows {
  %flat = mf.iota dim 0 : tensor<96xi32>
  %x = mf.reshape %flat : tensor<96xi32> to !columns
  %r = mf.reshape %x : !columns to !rows
  return %r : !rows
}

// -----

// Positions are global: in an iota, and in the causal mask of queries that are split. With equal
// scores, query `s` gives the mean of the values 0 to `s`.
// CHECK:      device 0 [0:1, 0:1, 0:1, 0:1]: 0
// CHECK-NEXT: device 1 [0:1, 1:2, 0:1, 0:1]: 1
// CHECK:      device 0 [0:1, 0:1, 0:1, 0:1]: 0
// CHECK-NEXT: device 1 [0:1, 1:2, 0:1, 0:1]: 0.5
mf.mesh @m = <["x"=2]>
!split = tensor<1x2x1x1xf32, #mf.sharding<@m, [{}, {"x"}, {}, {}]>>
func.func @main() -> (!split, !split) {
  %zeros = mf.constant dense<0.0> : !split
  %values = mf.iota dim 1 : !split
  %r = mf.attention %zeros, %zeros, %values causal 0 : (!split, !split, !split) -> !split
  return %values, %r : !split, !split
}

// -----

// Axis order: the contraction is split over (a, b) on the left and over (b, a) on the right.
// CHECK:      device 0 [0:4, 0:4]: [[PRODUCT:56 62 68 74 152 174 196 218 248 286 324 362 344 398 452 506]]
// CHECK-NEXT: device 1 [0:4, 0:4]: [[PRODUCT]]
// CHECK-NEXT: device 2 [0:4, 0:4]: [[PRODUCT]]
// CHECK-NEXT: device 3 [0:4, 0:4]: [[PRODUCT]]
mf.mesh @m = <["a"=2, "b"=2]>
!left = tensor<4x4xf32, #mf.sharding<@m, [{}, {"a", "b"}]>>
!right = tensor<4x4xf32, #mf.sharding<@m, [{"b", "a"}, {}]>>
!whole = tensor<4x4xf32, #mf.sharding<@m, [{}, {}]>>
func.func @main() -> !whole {
  %flat = mf.iota dim 0 : tensor<16xf32>
  %a = mf.reshape %flat : tensor<16xf32> to !left
  %b = mf.reshape %flat : tensor<16xf32> to !right
  %r = mf.einsum "mk,kn->mn" %a, %b : (!left, !right) -> !whole
  return %r : !whole
}

// -----

// Device order: device 1 holds the first shard.
// CHECK:      device 1 [0:2]: 0 1
// CHECK-NEXT: device 0 [2:4]: 2 3
// CHECK:      device 1 [0:4]: 0 1 2 3
// CHECK-NEXT: device 0 [0:4]: 0 1 2 3
mf.mesh @m = <["x"=2], devices=[1, 0]>
!split = tensor<4xi32, #mf.sharding<@m, [{"x"}]>>
!whole = tensor<4xi32, #mf.sharding<@m, [{}]>>
func.func @main() -> (!split, !whole) {
  %x = mf.iota dim 0 : !split
  %r = mf.reshard %x : !split to !whole
  return %x, %r : !split, !whole
}

// -----

// Two devices swap values, beside other work that may move between a start and its wait.
// CHECK:      device 1 [0:1]: 10
// CHECK-NEXT: device 0 [1:2]: 20
// CHECK:      device 0 [0:1]: -10
// CHECK-NEXT: device 1 [1:2]: -20
mf.mesh @forward = <["x"=2]>
mf.mesh @backward = <["x"=2], devices=[1, 0]>
mf.mesh @first = <[], devices=[0]>
mf.mesh @second = <[], devices=[1]>
!forward = tensor<2xi32, #mf.sharding<@forward, [{"x"}]>>
!backward = tensor<2xi32, #mf.sharding<@backward, [{"x"}]>>
!first = tensor<i32, #mf.sharding<@first, []>>
!second = tensor<i32, #mf.sharding<@second, []>>
// CHECK: device 1 []: 1
// CHECK: device 0 []: 2
func.func @main() -> (!backward, !forward, !second, !first) {
  %x = mf.constant dense<[10, 20]> : !forward
  %one = mf.constant dense<[1]> : tensor<1xi32>
  %two = mf.constant dense<[2]> : tensor<1xi32>
  %a = mf.reduce sum %one dims [0] : tensor<1xi32> to !first
  %b = mf.reduce sum %two dims [0] : tensor<1xi32> to !second
  %swapped = mf.reshard %x : !forward to !backward
  %sent = mf.reshard %a : !first to !second
  %negated = mf.neg %x : !forward
  %received = mf.reshard %b : !second to !first
  return %swapped, %negated, %sent, %received : !backward, !forward, !second, !first
}

// -----

// Indices and the table that they update are split over the same axis.
// CHECK:      device 0 [0:2, 0:1]: 1 0
// CHECK-NEXT: device 1 [2:4, 0:1]: 0 1
mf.mesh @m = <["x"=2]>
!table = tensor<4x1xf32, #mf.sharding<@m, [{"x"}, {}]>>
!ids = tensor<2xi32, #mf.sharding<@m, [{"x"}]>>
func.func @main() -> !table {
  %zeros = mf.constant dense<0.0> : !table
  %ids = mf.constant dense<[0, 3]> : !ids
  %ones = mf.constant dense<1.0> : tensor<2x1xf32>
  %r = mf.scatter add %zeros, %ids, %ones dim 0 : (!table, !ids, tensor<2x1xf32>) -> !table
  return %r : !table
}

// -----

// One key gives the same dropout mask under two shardings.
// CHECK:      device 0 [0:2, 0:4]: 0 1 1 1 0 1 0 1
// CHECK-NEXT: device 1 [2:4, 0:4]: 1 1 0 1 1 1 0 1
// CHECK:      device 0 [0:4, 0:2]: 0 1 0 1 1 1 1 1
// CHECK-NEXT: device 1 [0:4, 2:4]: 1 1 0 1 0 1 0 1
mf.mesh @m = <["x"=2]>
!rows = tensor<4x4xi1, #mf.sharding<@m, [{"x"}, {}]>>
!columns = tensor<4x4xi1, #mf.sharding<@m, [{}, {"x"}]>>
!row_bits = tensor<4x4xi32, #mf.sharding<@m, [{"x"}, {}]>>
!column_bits = tensor<4x4xi32, #mf.sharding<@m, [{}, {"x"}]>>
func.func @main() -> (!rows, !columns) {
  %key = mf.constant dense<42> : tensor<i64>
  %zeros = mf.constant dense<0> : tensor<4x4xi32>
  %a = mf.random_bits %key : (tensor<i64>) -> !row_bits
  %b = mf.random_bits %key : (tensor<i64>) -> !column_bits
  %by_rows = mf.compare lt %a, %zeros : (!row_bits, tensor<4x4xi32>) -> !rows
  %by_columns = mf.compare lt %b, %zeros : (!column_bits, tensor<4x4xi32>) -> !columns
  return %by_rows, %by_columns : !rows, !columns
}
