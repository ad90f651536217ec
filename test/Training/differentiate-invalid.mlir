// RUN: meshfuse-opt %s --split-input-file --mf-prepare-program --mf-differentiate \
// RUN:   --verify-diagnostics

// expected-error @+1 {{argument 0 of @main is trainable, so it must hold floats, but holds 'i32'}}
func.func @main(%w: tensor<i32> {mf.trainable}) -> tensor<i32> {
  return %w : tensor<i32>
}

// -----

func.func @main(%w: tensor<2xf32> {mf.trainable}) -> tensor<2xf32> {
  // expected-error @+1 {{needs a float scalar, the loss, as result 0, but has 'tensor<2xf32>'}}
  return %w : tensor<2xf32>
}

// -----

func.func @main(%w: tensor<2xf32> {mf.trainable}) {
  // expected-error @+1 {{as result 0, but has no result}}
  return
}

// -----

!s = tensor<f32>

// expected-error @+1 {{only an argument of @main can be trainable}}
func.func private @f(%w: !s {mf.trainable}) -> !s attributes {no_inline} {
  return %w : !s
}

func.func @main(%w: !s) -> !s {
  %y = mf.call @f(%w) : (!s) -> !s
  return %y : !s
}

// -----

!s = tensor<f32>

func.func private @f(%x: !s) -> !s attributes {no_inline} {
  // expected-error @+1 {{the kernel "opaque" has no gradient rule}}
  %y = mf.custom_call "opaque"(%x) : (!s) -> !s
  return %y : !s
}

func.func @main(%w: !s {mf.trainable}) -> !s {
  %y = mf.call @f(%w) : (!s) -> !s
  return %y : !s
}
