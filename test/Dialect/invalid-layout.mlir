// Each constraint of the ops that rearrange elements, broken.

// RUN: meshfuse-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs one of 'dims' for each of 1 dimensions, but has 0}}
  %r = mf.broadcast %a dims [] : tensor<4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{names dimension 2 of a tensor of rank 2}}
  %r = mf.broadcast %a dims [2] : tensor<4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{needs ascending dimensions, but has [1, 0]}}
  %r = mf.broadcast %a dims [1, 0] : tensor<4x4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{cannot broadcast size 4 to size 8 in dimension 1}}
  %r = mf.broadcast %a dims [1] : tensor<4xf32> to tensor<4x8xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.broadcast %a dims [0] : tensor<4xf32> to tensor<4x8xf16>
  return
}

// -----

func.func @main(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{needs 'dims' to be a permutation of [0, 1], but has [0, 0]}}
  %r = mf.transpose %a dims [0, 0] : tensor<4x4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{needs 'dims' to be a permutation of [0, 1], but has [0]}}
  %r = mf.transpose %a dims [0] : tensor<4x4xf32> to tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{needs the result to have shape [4, 2], but it has [2, 4]}}
  %r = mf.transpose %a dims [1, 0] : tensor<2x4xf32> to tensor<2x4xf32>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'i32'}}
  %r = mf.transpose %a dims [1, 0] : tensor<2x4xf32> to tensor<4x2xi32>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{cannot reshape 8 elements into 9}}
  %r = mf.reshape %a : tensor<2x4xf32> to tensor<9xf32>
  return
}

// -----

func.func @main(%a: tensor<0xf32>) {
  // expected-error @+1 {{cannot reshape 0 elements into}}
  %r = mf.reshape %a : tensor<0xf32> to tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'i32'}}
  %r = mf.reshape %a : tensor<2x4xf32> to tensor<8xi32>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{needs the result to have the input's rank, 2}}
  %r = mf.slice %a starts [0, 0] : tensor<2x4xf32> to tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.slice %a starts [0] : tensor<4xf32> to tensor<2xf16>
  return
}

// -----

func.func @main(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{needs one of 'starts' for each of 2 dimensions, but has 1}}
  %r = mf.slice %a starts [0] : tensor<2x4xf32> to tensor<1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs one of 'steps' for each of 1 dimensions, but has 2}}
  %r = mf.slice %a starts [0] steps [1, 1] : tensor<4xf32> to tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs steps from 1 to 2^48, but has 0}}
  %r = mf.slice %a starts [0] steps [0] : tensor<4xf32> to tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs steps from 1 to 2^48}}
  %r = mf.slice %a starts [0] steps [9223372036854775807] : tensor<4xf32> to tensor<1xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{takes 2 elements from -1 in steps of 1, but dimension 0 has size 4}}
  %r = mf.slice %a starts [-1] : tensor<4xf32> to tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{takes 0 elements from 5}}
  %r = mf.slice %a starts [5] : tensor<4xf32> to tensor<0xf32>
  return
}

// -----

func.func @main(%a: tensor<5xf32>) {
  // expected-error @+1 {{takes 3 elements from 1 in steps of 2, but dimension 0 has size 5}}
  %r = mf.slice %a starts [1] steps [2] : tensor<5xf32> to tensor<3xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs at least one input}}
  %r = "mf.concat"() <{dim = 0 : i64}> : () -> tensor<0xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{needs the result to have the input's rank, 1}}
  %r = mf.concat %a, %b dim 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{names dimension 1 of a tensor of rank 1}}
  %r = mf.concat %a, %b dim 1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<5x4xf32>) {
  // expected-error @+1 {{needs input 1 to have shape [5, 3], but it has [5, 4]}}
  %r = mf.concat %a, %b dim 0 : (tensor<2x3xf32>, tensor<5x4xf32>) -> tensor<7x3xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{needs input 1 to have shape [2, 3], but it has [2]}}
  %r = mf.concat %a, %b dim 1 : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error @+1 {{needs input 1 to have element type 'f32', but it has 'f16'}}
  %r = mf.concat %a, %b dim 0 : (tensor<2xf32>, tensor<2xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{needs the result to have shape [4], but it has [5]}}
  %r = mf.concat %a, %b dim 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have the input's rank, 1}}
  %r = mf.pad %a starts [0] value (0.0 : f32) : tensor<4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs one of 'starts' for each of 1 dimensions, but has 0}}
  %r = mf.pad %a starts [] value (0.0 : f32) : tensor<4xf32> to tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a value of type 'f32', but has 0.0}}
  %r = mf.pad %a starts [0] value (0.0 : f64) : tensor<4xf32> to tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{puts 4 elements at -1}}
  %r = mf.pad %a starts [-1] value (0.0 : f32) : tensor<4xf32> to tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{puts 4 elements at 3, but dimension 0 of the result has size 6}}
  %r = mf.pad %a starts [3] value (0.0 : f32) : tensor<4xf32> to tensor<6xf32>
  return
}
