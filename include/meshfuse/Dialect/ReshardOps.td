// Ops that change where a tensor lives. Programs use `mf.reshard`; the compiler makes the others.

#ifndef MESHFUSE_DIALECT_RESHARDOPS_TD
#define MESHFUSE_DIALECT_RESHARDOPS_TD

include "meshfuse/Dialect/Base.td"

class MF_RelayoutOp<string mnemonic, list<Trait> traits = []> : MF_Op<mnemonic, traits # [Pure]> {
  let arguments = (ins MF_Tensor:$input);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$input" # MF_OneToOne<>.format;
}

def MF_ReshardOp : MF_RelayoutOp<"reshard"> {
  let summary = "The same tensor with another sharding";
  let description = [{
    Works between any two shardings on any two meshes. To a type without a sharding it asks for
    nothing, and only lets a sharded value stand where that type is expected.

    ```mlir
    %b = mf.reshard %a : !rows to !columns
    ```
  }];
  let hasFolder = 1;
}

class MF_LocalOp<string mnemonic, string kind> : MF_RelayoutOp<mnemonic, [MF_FusibleOp]> {
  let extraClassDeclaration = MF_Fusible<kind>.declaration;
}

def MF_LocalSliceOp : MF_LocalOp<"local_slice", "Indexing"> {
  let summary = "A reshard in which each device keeps a part of what it holds";
}

def MF_ToPartialOp : MF_LocalOp<"to_partial", "Indexing"> {
  let summary = "A reshard that turns replica axes into partial axes";
  let description = [{
    The first device along the new partial axes keeps the value, and the others take the identity.
  }];
}

def MF_ReinterpretOp : MF_LocalOp<"reinterpret", "View"> {
  let summary = "Each device's elements, unmoved, as a shard of another tensor";
  let description = [{
    Every device holds as many elements of the result as of the input. This joins shardings that
    differ only in spelling, and shows the addends of a partial value as a dimension.
  }];
}

class MF_CollectiveOp<string mnemonic, string kind, string meaning>
    : MF_Op<"comm." # mnemonic, [Pure, MF_CommunicationOp]> {
  let summary = meaning;
  let description = "Each result is its source, resharded. Several sources travel as one bucket.";
  let arguments = (ins Variadic<MF_Tensor>:$sources);
  let results = (outs Variadic<MF_Tensor>:$targets);
  let assemblyFormat = "$sources attr-dict `:` type($sources) `to` type($targets)";
  let extraClassDeclaration = "ExchangeKind getExchangeKind() { return ExchangeKind::" # kind # "; }";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyCollectiveOp(*this); }
  }];
}

def MF_AllReduceOp : MF_CollectiveOp<"all_reduce", "AllReduce", "Partial axes become replica axes">;
def MF_AllGatherOp : MF_CollectiveOp<"all_gather", "AllGather", "Minor axes stop splitting">;
def MF_ReduceScatterOp : MF_CollectiveOp<"reduce_scatter", "ReduceScatter",
                                         "Partial axes become minor axes of dimensions">;
def MF_AllToAllOp : MF_CollectiveOp<"all_to_all", "AllToAll",
                                    "Minor axes move from one dimension to another">;
def MF_RootBroadcastOp : MF_CollectiveOp<"broadcast", "Broadcast", "From one device to replicas">;
def MF_RootReduceOp : MF_CollectiveOp<"reduce", "Reduce", "From addends to one device">;
def MF_RootGatherOp : MF_CollectiveOp<"gather", "Gather", "From shards to one device">;
def MF_RootScatterOp : MF_CollectiveOp<"scatter", "Scatter", "From one device to shards">;
def MF_SendRecvOp : MF_CollectiveOp<"send_recv", "SendRecv",
                                    "Any other reshard, as one group of sends and receives">;

def MF_ShiftOp : MF_Op<"comm.shift", [Pure, MF_CommunicationOp]> {
  let summary = "Sends and receives with an offset";
  let description = [{
    `result[i] = input[i + offset]` where that is inside the input. Other elements are those of
    `base`, whose memory the result reuses, and are unspecified without one. Slices, concatenations
    and pads along a split dimension become this.
  }];
  let arguments = (ins MF_Tensor:$input, DenseI64ArrayAttr:$offset, Optional<MF_Tensor>:$base);
  let results = (outs MF_Tensor:$result);
  let assemblyFormat = "$input `offset` $offset (`into` $base^)?" # MF_Signature<>.format;
  let extraClassDeclaration = [{
    ExchangeKind getExchangeKind() { return ExchangeKind::SendRecv; }
    ::llvm::ArrayRef<int64_t> getExchangeOffset() { return getOffset(); }
  }];
}

def MF_WaitOp : MF_Op<"comm.wait", [RangedTypesMatchWith<"results have the operands' types",
                                                      "started", "values", "$_self">]> {
  let summary = "Ends a communication";
  let description = [{
    In a scheduled function a communication op only starts its transfers. Its results go to one
    wait, which gives the finished values. Until then its sources and targets are in use.
  }];
  let arguments = (ins Variadic<MF_Tensor>:$started);
  let results = (outs Variadic<MF_Tensor>:$values);
  let assemblyFormat = "$started attr-dict `:` type($started)";
}

#endif // MESHFUSE_DIALECT_RESHARDOPS_TD
