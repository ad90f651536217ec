// Ordered stores, without atomics. The indices collide, and some are out of range.

// REQUIRES: cuda-toolkit
// RUN: %python %S/Inputs/launches.py %s | FileCheck %s

// With few updates, a thread takes them all in turn.
// CHECK: scatter [ld.global.b32 ld.global.v4.b32 st.global.v4.b32]
func.func @main(%t: tensor<9x256xf32>, %r: tensor<20xi32>, %u: tensor<20x256xf32>)
    -> tensor<9x256xf32> {
  %n = mf.constant dense<11> : tensor<20xi32>
  %i = mf.rem %r, %n : tensor<20xi32>
  %y = mf.scatter add %t, %i, %u dim 0
      : (tensor<9x256xf32>, tensor<20xi32>, tensor<20x256xf32>) -> tensor<9x256xf32>
  return %y : tensor<9x256xf32>
}

// -----

// With many, warps own addresses.
// CHECK: scatter_owners [ld.global.b32 ld.global.v4.b32 st.global.v4.b32 vote]
func.func @main(%t: tensor<9x136xf32>, %r: tensor<301xi32>, %u: tensor<301x136xf32>)
    -> tensor<9x136xf32> {
  %n = mf.constant dense<11> : tensor<301xi32>
  %i = mf.rem %r, %n : tensor<301xi32>
  %y = mf.scatter add %t, %i, %u dim 0
      : (tensor<9x136xf32>, tensor<301xi32>, tensor<301x136xf32>) -> tensor<9x136xf32>
  return %y : tensor<9x136xf32>
}

// -----

// The last of equal indices wins.
// CHECK: scatter_owners [ld.global.b32 st.global.b32 vote]
func.func @main(%t: tensor<40xf32>, %r: tensor<1000xi32>, %u: tensor<1000xf32>) -> tensor<40xf32> {
  %n = mf.constant dense<43> : tensor<1000xi32>
  %i = mf.rem %r, %n : tensor<1000xi32>
  %y = mf.scatter overwrite %t, %i, %u dim 0
      : (tensor<40xf32>, tensor<1000xi32>, tensor<1000xf32>) -> tensor<40xf32>
  return %y : tensor<40xf32>
}

// -----

// Each row has indices of its own.
// CHECK: scatter_owners [ld.global.b32 st.global.b32 vote]
func.func @main(%t: tensor<3x40xi32>, %r: tensor<3x200xi32>, %u: tensor<3x200xi32>)
    -> tensor<3x40xi32> {
  %n = mf.constant dense<43> : tensor<3x200xi32>
  %i = mf.rem %r, %n : tensor<3x200xi32>
  %y = mf.scatter add %t, %i, %u dim 1 batch 1
      : (tensor<3x40xi32>, tensor<3x200xi32>, tensor<3x200xi32>) -> tensor<3x40xi32>
  return %y : tensor<3x40xi32>
}
