// Ops that read or write at positions known only at run time. An index that is negative or too
// large reads zero and writes nothing, on every device.

#ifndef MESHFUSE_DIALECT_INDEXINGOPS_TD
#define MESHFUSE_DIALECT_INDEXINGOPS_TD

include "meshfuse/Dialect/Base.td"

def MF_GatherOp : MF_TensorOp<"gather", "CostlyElementwise"> {
  let summary = "Looks indices up along a dimension";
  let description = [{
    The first `batch` dimensions, which lie before `dim`, are shared by `input` and `indices`. The
    other dimensions of `indices` take the place of `dim`:
    `result[b, p, i, q] = input[b, p, indices[b, i], q]`. An index out of range gives zero.

    ```mlir
    %rows = mf.gather %table, %ids dim 0 : (tensor<50x8xf32>, tensor<4xi32>) -> tensor<4x8xf32>
    %picked = mf.gather %logits, %labels dim 1 batch 1
        : (tensor<4x50xf32>, tensor<4xi32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, MF_IndexTensor:$indices, I64Attr:$dim,
                       DefaultValuedAttr<I64Attr, "0">:$batch);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$input `,` $indices `dim` $dim (`batch` $batch^)?" # MF_Signature<>.format;
}

def MF_ScatterOp : MF_TensorOp<"scatter", "Scatter"> {
  let summary = "Adds or overwrites at indices along a dimension";
  let description = [{
    The result is `input`, with each element of `updates` applied where `mf.gather` would have read
    it. Updates apply one at a time in row-major order, so the last of equal indices wins an
    `overwrite`. An index out of range writes nothing. `unique` promises that no two are equal.

    ```mlir
    %y = mf.scatter add %table, %ids, %rows dim 0
        : (tensor<50x8xf32>, tensor<4xi32>, tensor<4x8xf32>) -> tensor<50x8xf32>
    ```
  }];
  let arguments = (ins MF_ScatterMode:$mode, MF_Tensor:$input, MF_IndexTensor:$indices,
                       MF_Tensor:$updates, I64Attr:$dim, DefaultValuedAttr<I64Attr, "0">:$batch,
                       UnitAttr:$unique);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$mode $input `,` $indices `,` $updates `dim` $dim (`batch` $batch^)? "
                       "(`unique` $unique^)?" # MF_Signature<>.format;
}

def MF_DynamicSliceOp : MF_Composite<"dynamic_slice"> {
  let summary = "A slice at a run-time offset";
  let description = [{
    `result[i] = input[offset + i]` along `dim`, and zero where that is out of range. It is sharded
    as the `mf.gather` that defines it.

    ```mlir
    %y = mf.dynamic_slice %x, %at dim 0 : (tensor<16x8xf32>, tensor<i32>) -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, MF_IndexTensor:$offset, I64Attr:$dim);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$input `,` $offset `dim` $dim" # MF_Signature<>.format;
}

def MF_DynamicUpdateOp : MF_Composite<"dynamic_update"> {
  let summary = "Overwrites a slice at a run-time offset";
  let description = [{
    The result is `input`, with `update[i]` at `offset + i` along `dim` where that is in range. On
    state, only those elements are written. It is sharded as the `mf.scatter` that defines it.

    ```mlir
    %y = mf.dynamic_update %cache, %at, %new dim 0
        : (tensor<16x8xf32>, tensor<i32>, tensor<1x8xf32>) -> tensor<16x8xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, MF_IndexTensor:$offset, MF_Tensor:$update, I64Attr:$dim);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$input `,` $offset `,` $update `dim` $dim" # MF_Signature<>.format;
}

#endif // MESHFUSE_DIALECT_INDEXINGOPS_TD
