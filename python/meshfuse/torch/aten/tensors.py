"""PyTorch's element types and tensors, as the Builder's."""

from __future__ import annotations

import torch

from ...builder import Builder, DType, Value
from ...errors import ArgumentError

TORCH_DTYPES = {
    DType.F64: torch.float64,
    DType.F32: torch.float32,
    DType.F16: torch.float16,
    DType.BF16: torch.bfloat16,
    DType.I64: torch.int64,
    DType.I32: torch.int32,
    DType.I8: torch.int8,
    DType.I1: torch.bool,
}


def element_type(dtype: torch.dtype) -> DType:
    """The element type for one of PyTorch's; raises if there is none."""
    for ours, theirs in TORCH_DTYPES.items():
        if theirs == dtype:
            return ours
    raise ArgumentError(f"the element type {dtype} is not supported")


def constant(builder: Builder, tensor: torch.Tensor) -> Value:
    """`tensor`, stored in the program."""
    dtype = element_type(tensor.dtype)
    array = tensor.detach().to("cpu", TORCH_DTYPES[dtype.widened]).numpy()
    if array.size == 1:
        return builder.full(array.shape, array.item(), dtype)
    return builder.constant(array, dtype)
