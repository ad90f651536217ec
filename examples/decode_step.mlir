// One step of decoding: a new token attends to a key-value cache that is split by heads.
//
//   build/bin/meshfuse-check examples/decode_step.mlir
//
// The caches and the position are state. `mf.alias = N` gives an argument's memory to result N, so
// a run writes one row of each cache in place, and the next run goes on from there.

mf.mesh @mesh = <["tp"=2]>

!token = tensor<1x1x256xf32, #mf.sharding<@mesh, [{}, {}, {}]>>
!position = tensor<i32, #mf.sharding<@mesh, []>>
// Eight query heads share four key heads, and the cache holds 128 positions.
!cache = tensor<1x128x4x32xf32, #mf.sharding<@mesh, [{}, {}, {"tp"}, {}]>>
!q_weight = tensor<256x8x32xf32, #mf.sharding<@mesh, [{}, {"tp"}, {}]>>
!kv_weight = tensor<256x4x32xf32, #mf.sharding<@mesh, [{}, {"tp"}, {}]>>
!out_weight = tensor<8x32x256xf32, #mf.sharding<@mesh, [{"tp"}, {}, {}]>>

!q = tensor<1x1x8x32xf32>
!kv = tensor<1x1x4x32xf32>
!slots = tensor<1x1x1x128xi32>
!mask = tensor<1x1x1x128xi1>

func.func @main(%x: !token {mf.name = "x"},
                %position: !position {mf.name = "position", mf.alias = 1},
                %keys: !cache {mf.name = "keys", mf.alias = 2},
                %values: !cache {mf.name = "values", mf.alias = 3},
                %q_weight: !q_weight {mf.name = "q_weight", mf.weight},
                %k_weight: !kv_weight {mf.name = "k_weight", mf.weight},
                %v_weight: !kv_weight {mf.name = "v_weight", mf.weight},
                %out_weight: !out_weight {mf.name = "out_weight", mf.weight})
    -> (!token {mf.name = "y"}, !position, !cache, !cache) {
  %q = mf.einsum "bsm,mhd->bshd" %x, %q_weight : (!token, !q_weight) -> !q
  %k = mf.einsum "bsm,mhd->bshd" %x, %k_weight : (!token, !kv_weight) -> !kv
  %v = mf.einsum "bsm,mhd->bshd" %x, %v_weight : (!token, !kv_weight) -> !kv
  %new_keys = mf.dynamic_update %keys, %position, %k dim 1 : (!cache, !position, !kv) -> !cache
  %new_values = mf.dynamic_update %values, %position, %v dim 1 : (!cache, !position, !kv) -> !cache

  // The token sees the slots that are filled, its own included.
  %slots = mf.iota dim 3 : !slots
  %last = mf.broadcast %position dims [] : !position to !slots
  %filled = mf.compare le %slots, %last : (!slots, !slots) -> !mask
  %attended = mf.attention %q, %new_keys, %new_values, %filled : (!q, !cache, !cache, !mask) -> !q
  %y = mf.einsum "bshd,hdm->bsm" %attended, %out_weight : (!q, !out_weight) -> !token

  %one = mf.constant dense<1> : !position
  %next = mf.add %position, %one : !position
  return %y, %next, %new_keys, %new_values : !token, !position, !cache, !cache
}
