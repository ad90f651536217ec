// Each constraint of the ops with run-time positions, broken.

// RUN: meshfuse-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{operand #1 must be}}
  %r = mf.gather %a, %b dim 0 : (tensor<9x8xf32>, tensor<4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{names dimension 2 of a tensor of rank 2}}
  %r = mf.gather %a, %b dim 2 : (tensor<9x8xf32>, tensor<4xi32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @main(%a: tensor<4x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs its 1 batch dimensions to lie before dimension 0}}
  %r = mf.gather %a, %b dim 0 batch 1 : (tensor<4x8xf32>, tensor<4xi32>) -> tensor<8xf32>
  return
}

// -----

func.func @main(%a: tensor<4x8xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{and within the indices}}
  %r = mf.gather %a, %b dim 1 batch 1 : (tensor<4x8xf32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs its -1 batch dimensions}}
  %r = mf.gather %a, %b dim 1 batch -1 : (tensor<4x8xf32>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4x8xf32>, %b: tensor<5xi32>) {
  // expected-error @+1 {{has the batch [4] in the input, but [5] in the indices}}
  %r = mf.gather %a, %b dim 1 batch 1 : (tensor<4x8xf32>, tensor<5xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs the result to have shape [4, 8], but it has [8, 4]}}
  %r = mf.gather %a, %b dim 0 : (tensor<9x8xf32>, tensor<4xi32>) -> tensor<8x4xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.gather %a, %b dim 0 : (tensor<9x8xf32>, tensor<4xi32>) -> tensor<4x8xf16>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>, %c: tensor<4x8xf32>) {
  // expected-error @+1 {{names dimension 3 of a tensor of rank 2}}
  %r = mf.scatter add %a, %b, %c dim 3 : (tensor<9x8xf32>, tensor<4xi32>, tensor<4x8xf32>) -> tensor<9x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>, %c: tensor<5x8xf32>) {
  // expected-error @+1 {{needs the updates to have shape [4, 8], but it has [5, 8]}}
  %r = mf.scatter add %a, %b, %c dim 0 : (tensor<9x8xf32>, tensor<4xi32>, tensor<5x8xf32>) -> tensor<9x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>, %c: tensor<4x8xf16>) {
  // expected-error @+1 {{needs the updates to have element type 'f32', but it has 'f16'}}
  %r = mf.scatter add %a, %b, %c dim 0 : (tensor<9x8xf32>, tensor<4xi32>, tensor<4x8xf16>) -> tensor<9x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<4xi32>, %c: tensor<4x8xf32>) {
  // expected-error @+1 {{needs the result to have shape [9, 8], but it has [4, 8]}}
  %r = mf.scatter add %a, %b, %c dim 0 : (tensor<9x8xf32>, tensor<4xi32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9xf32>, %b: tensor<4xi32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{[add, overwrite]}}
  %r = mf.scatter max %a, %b, %c dim 0 : (tensor<9xf32>, tensor<4xi32>, tensor<4xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @main(%a: tensor<9xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{names dimension 1 of a tensor of rank 1}}
  %r = mf.dynamic_slice %a, %b dim 1 : (tensor<9xf32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<9xf32>, %b: tensor<1xi32>) {
  // expected-error @+1 {{needs the offset to have shape [], but it has [1]}}
  %r = mf.dynamic_slice %a, %b dim 0 : (tensor<9xf32>, tensor<1xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{needs the result to have shape [4, 8], but it has [4, 7]}}
  %r = mf.dynamic_slice %a, %b dim 0 : (tensor<9x8xf32>, tensor<i32>) -> tensor<4x7xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{needs the result to have shape [9, 8], but it has [9]}}
  %r = mf.dynamic_slice %a, %b dim 1 : (tensor<9x8xf32>, tensor<i32>) -> tensor<9xf32>
  return
}

// -----

func.func @main(%a: tensor<9x8xf32>, %b: tensor<i32>, %c: tensor<1x7xf32>) {
  // expected-error @+1 {{needs the update to have shape [1, 8], but it has [1, 7]}}
  %r = mf.dynamic_update %a, %b, %c dim 0 : (tensor<9x8xf32>, tensor<i32>, tensor<1x7xf32>) -> tensor<9x8xf32>
  return
}

// -----

func.func @main(%a: tensor<9xf32>, %b: tensor<i32>, %c: tensor<1xf16>) {
  // expected-error @+1 {{needs the update to have element type 'f32', but it has 'f16'}}
  %r = mf.dynamic_update %a, %b, %c dim 0 : (tensor<9xf32>, tensor<i32>, tensor<1xf16>) -> tensor<9xf32>
  return
}

// -----

func.func @main(%a: tensor<9xf32>, %b: tensor<i32>, %c: tensor<1xf32>) {
  // expected-error @+1 {{needs the result to have shape [9], but it has [1]}}
  %r = mf.dynamic_update %a, %b, %c dim 0 : (tensor<9xf32>, tensor<i32>, tensor<1xf32>) -> tensor<1xf32>
  return
}
