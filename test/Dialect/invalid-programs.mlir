// Modules whose ops are valid, but which are no programs. Each gets one error, with its line.

// RUN: not meshfuse-check %s --split-input-file 2>&1 | FileCheck %s --implicit-check-not=error:

// CHECK: error: {{.*}}invalid-programs.mlir{{.*}}: the program has no function @main
func.func @other() {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: @helper needs a body of one block
func.func private @helper()
func.func @main() {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: @main needs a body of one block
func.func @main() {
  return
^other:
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: expected mf.mesh or func.func, but found 'builtin.module'
module {}
func.func @main() {
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: 'builtin.unrealized_conversion_cast' is not an mf op
  %r = builtin.unrealized_conversion_cast %a : tensor<4xf32> to tensor<4xi32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: custom op 'mf.softmax' is unknown
  %r = mf.softmax %a : tensor<4xf32>
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: expected a tensor with a static shape
func.func @main(%a: f32) {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: expected a tensor with a static shape
func.func @main(%a: tensor<?xf32>) {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: expected the element type f64, f32, f16, bf16, i64, i32, i8 or i1
func.func @main(%a: tensor<4xi16>) {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: expected an #mf.sharding as the encoding
func.func @main(%a: tensor<4xf32, "rows">) {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: rank 17 is above the limit of 16
func.func @main(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

func.func @main() {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: shape {{.*}} is above the limit of 2^48 elements
  %r = mf.iota dim 0 : tensor<4294967296x4294967296xi8>
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: there is no mf.mesh named @m
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{}]>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: mesh @m has no axis "z"; it has ["x", "y"]
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{"z"}]>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: mesh @m has no axis "z"
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{}], partial = sum{"z"}>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: axis "x" is used twice
func.func @main(%a: tensor<4x4xf32, #mf.sharding<@m, [{"x"}, {"x"}]>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: axis "y" is used twice
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{"y"}], partial = sum{"y"}>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: unit 3 does not divide dimension 0 of size 4
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{"x"} unit 3]>>) {
  return
}

// -----

mf.mesh @m = <["x"=2, "y"=2]>
// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: unit 0 does not divide dimension 0 of size 4
func.func @main(%a: tensor<4xf32, #mf.sharding<@m, [{"x"} unit 0]>>) {
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: two arguments are named "x"
func.func @main(%a: tensor<f32> {mf.name = "x"}, %b: tensor<f32> {mf.name = "x"}) {
  return
}

// -----

func.func @main() {
  mf.call @again() : () -> ()
  return
}
func.func private @again() {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: @main calls itself; calls cannot recurse
  func.call @main() : () -> ()
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !rows) {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: 'mf.comm.all_reduce' has the shardings of all-gather
  %r = mf.comm.all_reduce %a : !rows to !whole
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!addends = tensor<4xf32, #mf.sharding<@m, [{}], partial = sum{"x"}>>
func.func @main(%a: !rows) {
  // CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: the target is partial over "x"
  %r = mf.comm.send_recv %a : !rows to !addends
  return
}

// -----

// CHECK: error: {{.*}}:[[@LINE+1]]:{{[0-9]+}}: argument 0 of @main has 'mf.batch' = 1, but its rank is 1
func.func @main(%a: tensor<4xf32> {mf.batch = 1}) {
  return
}

// CHECK: 0 of 24 programs passed
