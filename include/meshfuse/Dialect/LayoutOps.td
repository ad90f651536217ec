// Ops that rearrange elements.

#ifndef MESHFUSE_DIALECT_LAYOUTOPS_TD
#define MESHFUSE_DIALECT_LAYOUTOPS_TD

include "meshfuse/Dialect/Base.td"

class MF_LayoutOp<string mnemonic, string kind = "Indexing", list<string> methods = []>
    : MF_TensorOp<mnemonic, kind, [], methods> {
  let results = (outs MF_Tensor:$result);
  let hasFolder = 1;
}

def MF_BroadcastOp : MF_LayoutOp<"broadcast"> {
  let summary = "Repeats a tensor along new dimensions";
  let description = [{
    Dimension `i` of the input becomes dimension `dims[i]` of the result, and has its size or size
    1. `dims` ascends.

    ```mlir
    %y = mf.broadcast %bias dims [1] : tensor<8xf32> to tensor<4x8xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$input `dims` $dims" # MF_OneToOne<>.format;
  let hasCanonicalizeMethod = 1;
}

def MF_TransposeOp : MF_LayoutOp<"transpose"> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `dims[i]` of the input.

    ```mlir
    %y = mf.transpose %x dims [2, 0, 1] : tensor<2x3x4xf32> to tensor<4x2x3xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$input `dims` $dims" # MF_OneToOne<>.format;
  let hasCanonicalizeMethod = 1;
}

def MF_ReshapeOp : MF_LayoutOp<"reshape", "View", ["distribute"]> {
  let summary = "The same elements in row-major order, in another shape";
  let description = [{
    ```mlir
    %heads = mf.reshape %x : tensor<512x768xf32> to tensor<512x12x64xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input);
  let assemblyFormat = "$input" # MF_OneToOne<>.format;
  let hasCanonicalizeMethod = 1;
}

def MF_SliceOp : MF_LayoutOp<"slice", "Indexing", ["distribute"]> {
  let summary = "A box of a tensor, with steps";
  let description = [{
    `result[i] = input[starts + i * steps]`, with the sizes of the result's type. Steps are
    positive, and 1 if left out.

    ```mlir
    %y = mf.slice %x starts [0, 768] : tensor<4x2304xf32> to tensor<4x768xf32>
    %odd = mf.slice %v starts [1] steps [2] : tensor<8xf32> to tensor<4xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, DenseI64ArrayAttr:$starts,
                       OptionalAttr<DenseI64ArrayAttr>:$steps);
  let assemblyFormat = "$input `starts` $starts (`steps` $steps^)?" # MF_OneToOne<>.format;
  let hasCanonicalizeMethod = 1;
  let members = [{
    int64_t getStep(size_t dim) { return getSteps() ? (*getSteps())[dim] : 1; }
  }];
}

def MF_ConcatOp : MF_LayoutOp<"concat", "Elementwise", ["distribute"]> {
  let summary = "Joins tensors along a dimension";
  let description = [{
    ```mlir
    %c = mf.concat %a, %b dim 0 : (tensor<2x8xf32>, tensor<3x8xf32>) -> tensor<5x8xf32>
    ```
  }];
  let arguments = (ins Variadic<MF_Tensor>:$inputs, I64Attr:$dim);
  let assemblyFormat = "$inputs `dim` $dim" # MF_Signature<>.format;
}

def MF_PadOp : MF_LayoutOp<"pad", "Elementwise", ["distribute"]> {
  let summary = "Surrounds a tensor with a value";
  let description = [{
    The input begins at `starts` of the result, and lies wholly inside it.

    ```mlir
    %y = mf.pad %x starts [1, 0] value (0.0 : f32) : tensor<4x8xf32> to tensor<6x8xf32>
    ```
  }];
  let arguments = (ins MF_Tensor:$input, DenseI64ArrayAttr:$starts, TypedAttrInterface:$value);
  let assemblyFormat = "$input `starts` $starts `value` ` ` `(` $value `)`" # MF_OneToOne<>.format;
}

#endif // MESHFUSE_DIALECT_LAYOUTOPS_TD
