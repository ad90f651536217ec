// RUN: meshfuse-opt %s --split-input-file --mf-classify-devices | FileCheck %s

// CHECK: mf.classes = [array<i32: 0, 1, 2, 3, 4, 5>]
mf.mesh @m = <["x"=2, "y"=3]>
mf.mesh @unused = <[], devices=[9]>
func.func @main(%a: tensor<4x6xf32, #mf.sharding<@m, [{"x"}, {"y"}]>>) {
  return
}

// -----

// 10 rows over four devices are 3, 3, 2, 2, and device 0 is also in the second mesh.
// CHECK: mf.classes = [array<i32: 0>, array<i32: 1>, array<i32: 2, 3>, array<i32: 7>]
mf.mesh @m = <["x"=4]>
mf.mesh @pair = <["x"=2], devices=[7, 0]>
func.func @main(%a: tensor<10xf32, #mf.sharding<@m, [{"x"}]>>,
                %b: tensor<10xf32, #mf.sharding<@pair, [{"x"}]>>) {
  return
}
