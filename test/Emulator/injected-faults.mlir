// The emulator notices mistakes in real generated kernels and in the real runtime: a program that
// passes fails once its barriers or its event waits are dropped, or its collectives are swapped.
// REQUIRES: emulator

// DEFINE: %{check} = meshfuse-check %s --target cuda
// RUN: %emulate %{check}

// RUN: %emulate MESHFUSE_EMULATOR_FAULT=drop-barriers not %{check} 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BARRIER
// BARRIER: emulator: GPU {{[01]}}, a launch: kernel {{.*}}, PTX line {{.*}} race in shared memory

// RUN: %emulate MESHFUSE_EMULATOR_FAULT=drop-event-waits not %{check} 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WAIT --implicit-check-not=emulator:
// WAIT: result 0 (f32): WRONG

// RUN: %emulate MESHFUSE_EMULATOR_FAULT=swap-collectives not %{check} 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SWAP
// SWAP: emulator: GPU {{[01]}}, NCCL: mismatch: rank {{[01]}} calls ncclAllReduce

mf.mesh @pair = <["x"=2]>
!split = tensor<3x8192xf32, #mf.sharding<@pair, [{}, {"x"}]>>
!total = tensor<f32, #mf.sharding<@pair, []>>

// Whole blocks reduce rows this long. The second sum needs the first, so there are two all-reduces.
func.func @main(%x: !split) -> !total {
  %squares = mf.mul %x, %x : !split
  %norms = mf.reduce sum %squares dims [1] : !split to tensor<3xf32>
  %scale = mf.broadcast %norms dims [0] : tensor<3xf32> to !split
  %shares = mf.div %squares, %scale : !split
  %roots = mf.sqrt %shares : !split
  %total = mf.reduce sum %roots dims [0, 1] : !split to !total
  return %total : !total
}
