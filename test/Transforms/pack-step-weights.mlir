// RUN: meshfuse-opt %s --mf-hoist-weight-work=pack | FileCheck %s

// The packing moves from the layer through the tasks to the function that calls the micro-batches,
// and what it leaves behind is erased on the way. Each product must still get the panels of its own
// weight, though all have one type.

mf.mesh @m = <["x"=1]>
!x = tensor<4x32xf32, #mf.sharding<@m, [{}, {}]>>
!w = tensor<32x32xf32, #mf.sharding<@m, [{}, {}]>>

// CHECK-LABEL: func.func private @layer(
// CHECK:         mf.transpose %arg2
func.func private @layer(%x: !x, %w: !w) -> !x {
  %y = mf.einsum "mk,kn->mn" %x, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func private @first(
// CHECK-NEXT:    mf.call @layer(%arg0, %arg1, %arg3)
// CHECK-NEXT:    mf.call @layer(%0, %arg2, %arg4)
func.func private @first(%x: !x, %a: !w, %b: !w) -> !x {
  %h = mf.call @layer(%x, %a) : (!x, !w) -> !x
  %y = mf.call @layer(%h, %b) : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func private @second(
// CHECK-NEXT:    mf.call @layer(%arg0, %arg2, %arg3)
// CHECK-NEXT:    mf.call @layer(%0, %arg1, %arg4)
func.func private @second(%x: !x, %a: !w, %b: !w) -> !x {
  %h = mf.call @layer(%x, %b) : (!x, !w) -> !x
  %y = mf.call @layer(%h, %a) : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: func.func private @pipeline(
// CHECK-NEXT:    %[[CUT:.*]] = mf.reshape %arg1
// CHECK-NEXT:    %[[A:.*]] = mf.transpose %[[CUT]]
// CHECK-NEXT:    %[[CUT:.*]] = mf.reshape %arg2
// CHECK-NEXT:    %[[B:.*]] = mf.transpose %[[CUT]]
// CHECK-NEXT:    mf.call @first(%arg0, %arg1, %arg2, %[[A]], %[[B]])
// CHECK-NEXT:    mf.call @first(%{{.*}}, %arg1, %arg2, %[[A]], %[[B]])
// CHECK-NEXT:    %[[CUT:.*]] = mf.reshape %arg4
// CHECK-NEXT:    %[[D:.*]] = mf.transpose %[[CUT]]
// CHECK-NEXT:    %[[CUT:.*]] = mf.reshape %arg3
// CHECK-NEXT:    %[[C:.*]] = mf.transpose %[[CUT]]
// CHECK-NEXT:    mf.call @second(%{{.*}}, %arg3, %arg4, %[[D]], %[[C]])
// CHECK-NEXT:    mf.call @second(%{{.*}}, %arg3, %arg4, %[[D]], %[[C]])
func.func private @pipeline(%x: !x, %a: !w, %b: !w, %c: !w, %d: !w) -> !x {
  %0 = mf.call @first(%x, %a, %b) {mf.microbatch = 0} : (!x, !w, !w) -> !x
  %1 = mf.call @first(%0, %a, %b) {mf.microbatch = 1} : (!x, !w, !w) -> !x
  %2 = mf.call @second(%1, %c, %d) {mf.microbatch = 0} : (!x, !w, !w) -> !x
  %3 = mf.call @second(%2, %c, %d) {mf.microbatch = 1} : (!x, !w, !w) -> !x
  return %3 : !x
}

func.func @main(%x: !x, %a: !w, %b: !w, %c: !w, %d: !w) -> !x {
  %y = mf.call @pipeline(%x, %a, %b, %c, %d) : (!x, !w, !w, !w, !w) -> !x
  return %y : !x
}
