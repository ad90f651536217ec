// A host's kernel runs with every run, even on weights alone and behind calls.

// RUN: meshfuse-opt %s --mf-propagate-shardings --mf-hoist-weight-work \
// RUN:   | FileCheck %s --implicit-check-not=.bind

mf.mesh @m = <[]>
!t = tensor<4xf32>

func.func private @inner(%w: !t) -> !t {
  %0 = mf.custom_call "add_noise"(%w) : (!t) -> !t
  return %0 : !t
}

func.func private @outer(%w: !t) -> !t {
  %0 = mf.call @inner(%w) : (!t) -> !t
  return %0 : !t
}

// CHECK-LABEL: @main
// CHECK-NEXT: mf.call @outer(%arg0)
func.func @main(%w: !t {mf.weight}) -> !t {
  %0 = mf.call @outer(%w) : (!t) -> !t
  return %0 : !t
}
