// A program may come from standard input, as bytecode, or as a Windows editor saves it.

// RUN: meshfuse-compile - --report < %s | FileCheck %s -DFILE="<stdin>"
// RUN: meshfuse-opt %s --emit-bytecode -o %t.mlirbc
// RUN: meshfuse-compile %t.mlirbc --report | FileCheck %s -DFILE=sources.mlir
// RUN: %python -c "import sys; open(sys.argv[2], 'w', encoding='utf-8-sig', newline='\r\n').write(open(sys.argv[1]).read())" %s %t.windows
// RUN: meshfuse-compile %t.windows --report | FileCheck %s -DFILE=.windows

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: generated neg {{.*}}[[FILE]]:[[@LINE+1]]:8
  %y = mf.neg %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
