// Each constraint of reshards, communications, calls and kernels, broken.

// RUN: meshfuse-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have shape [4], but it has [2]}}
  %r = mf.reshard %a : tensor<4xf32> to tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.reshard %a : tensor<4xf32> to tensor<4xf16>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !whole) {
  // expected-error @+1 {{needs a sharding on every operand and result}}
  %r = mf.local_slice %a : !whole to tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a sharding on every operand and result}}
  %r = mf.to_partial %a : tensor<4xf32> to !whole
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs a sharding on every operand and result}}
  %r = mf.reinterpret %a : !rows to tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!halves = tensor<4xf16, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.reinterpret %a : !rows to !halves
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs a sharding on every operand and result}}
  %r = mf.comm.all_gather %a : !rows to tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!halves = tensor<4xf16, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.comm.send_recv %a : !rows to !halves
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs at least one source, and a result for each}}
  %r:2 = mf.comm.all_gather %a : !rows to !whole, !whole
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a sharding on every operand and result}}
  %r = mf.comm.shift %a offset [1] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs one of 'offset' for each of 1 dimensions, but has 2}}
  %r = mf.comm.shift %a offset [1, 1] : (!rows) -> !rows
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !rows, %b: !whole) {
  // expected-error @+1 {{needs its base to have the result's type}}
  %r = mf.comm.shift %a offset [1] into %b : (!rows, !whole) -> !rows
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!halves = tensor<4xf16, #mf.sharding<@m, [{"x"}]>>
func.func @main(%a: !rows) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.comm.shift %a offset [1] : (!rows) -> !halves
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs all the results of one communication, in order}}
  %r = mf.comm.wait %a : tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
!rows = tensor<4xf32, #mf.sharding<@m, [{"x"}]>>
!whole = tensor<4xf32, #mf.sharding<@m, [{}]>>
func.func @main(%a: !rows) -> !whole {
  %started = mf.comm.all_gather %a : !rows to !whole
  // expected-error @+1 {{must be the only user of a communication in flight}}
  %r = mf.comm.wait %started : !whole
  return %started : !whole
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{calls @missing, which is not a function}}
  %r = mf.call @missing(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

mf.mesh @m = <["x"=2]>
func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{calls @m, which is not a function}}
  %r = mf.call @m(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{has 2 arguments, but @f has 1}}
  %r = mf.call @f(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @main(%a: tensor<5xf32>) {
  // expected-error @+1 {{has 'tensor<5xf32>' as argument 0, but @f has 'tensor<4xf32>'}}
  %r = mf.call @f(%a) : (tensor<5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{has 'tensor<4xf16>' as result 0, but @f has 'tensor<4xf32>'}}
  %r = mf.call @f(%a) : (tensor<4xf32>) -> tensor<4xf16>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the name of a kernel}}
  %r = mf.custom_call ""(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{at least one result}}
  mf.custom_call "log"(%a) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{in which "ab" stands for a tensor of rank 1}}
  %r = mf.custom_call "sort"(%a) factors "ab->a" : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{in which only some results have 'a'}}
  %r:2 = mf.custom_call "top"(%a) factors "a->a," : (tensor<4xf32>) -> (tensor<4xf32>, tensor<f32>)
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs its body to yield values of its result types}}
  %r = mf.kernel(%a) maps [[0]] inner [] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf32>):
    mf.yield %x, %x : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs its body's arguments to have the types of its inputs}}
  %r = mf.kernel(%a) maps [[0]] inner [] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf16>):
    %y = mf.cast %x : tensor<4xf16> to tensor<4xf32>
    mf.yield %y : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  %r = mf.kernel(%a) maps [[0]] inner [] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf32>):
    // expected-error @+1 {{cannot be part of a kernel}}
    %y = mf.reshard %x : tensor<4xf32> to tensor<4xf32>
    mf.yield %y : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a map for each of its 1 results}}
  %r = mf.kernel(%a) maps [] inner [] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf32>):
    mf.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs one of 'maps' for each of 1 dimensions, but has 2}}
  %r = mf.kernel(%a) maps [[0, 1]] inner [] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf32>):
    mf.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects parent op 'mf.kernel'}}
  mf.yield %a : tensor<4xf32>
}

// -----

func.func @main() {
  // expected-error @+1 {{expects parent op 'builtin.module'}}
  mf.mesh @m = <["x"=2]>
  return
}
