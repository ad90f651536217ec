// What only the compiler may write is refused in a source program.

// RUN: meshfuse-opt %s --split-input-file --mf-prepare-program --verify-diagnostics

!t = tensor<8xf32>

// expected-error @+1 {{'mf.prepared' is the compiler's own, so a source program cannot use it}}
func.func @main(%x: !t {mf.prepared = 0}) -> !t {
  return %x : !t
}

// -----

// expected-error @+1 {{'mf.bind' is the compiler's own}}
func.func @main() attributes {mf.bind = array<i64>} {
  return
}

// -----

!t = tensor<8xf32>

func.func @main(%x: !t, %carry: tensor<3xf32>) -> !t {
  // expected-error @+1 {{'carry' is the compiler's own}}
  %y = mf.scan sum %x dim 0 carry (%carry : tensor<3xf32>) : !t to !t
  return %y : !t
}
