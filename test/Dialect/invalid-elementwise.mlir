// Each constraint of the elementwise ops and the generators, broken.

// RUN: meshfuse-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<4xf32>, %b: tensor<5xf32>) {
  // expected-error @+1 {{needs the second operand to have shape [4], but it has [5]}}
  %r = mf.add %a, %b : (tensor<4xf32>, tensor<5xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf16>) {
  // expected-error @+1 {{needs the second operand to have element type 'f32', but it has 'f16'}}
  %r = mf.add %a, %b : (tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have shape [4], but it has [4, 1]}}
  %r = mf.add %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{expected 2 operands, but found 1}}
  %r = mf.add %a : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi1>, %b: tensor<4xi1>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.add %a, %b : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.and %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi1>, %b: tensor<4xi1>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.shift_left %a, %b : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<4xi32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.pow %a, %b : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f64'}}
  %r = mf.exp %a : tensor<4xf32> to tensor<4xf64>
  return
}

// -----

func.func @main(%a: tensor<4xi32>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.exp %a : tensor<4xi32> to tensor<4xi32>
  return
}

// -----

func.func @main(%a: tensor<?xf32>) {
  // expected-error @+1 {{operand #0 must be statically shaped}}
  %r = mf.neg %a : tensor<?xf32> to tensor<?xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi16>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.neg %a : tensor<4xi16> to tensor<4xi16>
  return
}

// -----

func.func @main(%a: tensor<4xui8>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.neg %a : tensor<4xui8> to tensor<4xui8>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs the second operand to have element type 'f32', but it has 'i32'}}
  %r = mf.compare lt %a, %b : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have shape [4], but it has [2]}}
  %r = mf.compare lt %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<2xi1>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{result #0 must be}}
  %r = mf.compare lt %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi8>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{[eq, ne, lt, le, gt, ge]}}
  %r = mf.compare below %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<i1>, %b: tensor<4xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{needs the condition to have shape [4], but it has []}}
  %r = mf.select %a, %b, %c : (tensor<i1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi8>, %b: tensor<4xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.select %a, %b, %c : (tensor<4xi8>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi1>, %b: tensor<4xf32>, %c: tensor<4xf16>) {
  // expected-error @+1 {{needs the third operand to have element type 'f32', but it has 'f16'}}
  %r = mf.select %a, %b, %c : (tensor<4xi1>, tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xi1>, %b: tensor<4xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have element type 'f32', but it has 'f16'}}
  %r = mf.select %a, %b, %c : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf16>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the result to have shape [4], but it has [2, 2]}}
  %r = mf.cast %a : tensor<4xf32> to tensor<2x2xf16>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected a tensor of numbers}}
  %r = mf.constant dense<1.0> : vector<4xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{has a value of type 'tensor<4xi32>' for a result of type 'tensor<4xi64>'}}
  %r = "mf.constant"() <{value = dense<1> : tensor<4xi32>}> : () -> tensor<4xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{names dimension 2 of a tensor of rank 2}}
  %r = mf.iota dim 2 : tensor<4x8xi32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{names dimension -1 of a tensor of rank 2}}
  %r = mf.iota dim -1 : tensor<4x8xi32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{result #0 must be}}
  %r = mf.iota dim 0 : tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<2xi64>) {
  // expected-error @+1 {{needs the key to have shape [], but it has [2]}}
  %r = mf.random_bits %a : (tensor<2xi64>) -> tensor<4xi32>
  return
}

// -----

func.func @main(%a: tensor<i32>) {
  // expected-error @+1 {{operand #0 must be}}
  %r = mf.random_bits %a : (tensor<i32>) -> tensor<4xi32>
  return
}

// -----

func.func @main(%a: tensor<i64>) {
  // expected-error @+1 {{result #0 must be}}
  %r = mf.random_bits %a : (tensor<i64>) -> tensor<4xf32>
  return
}
