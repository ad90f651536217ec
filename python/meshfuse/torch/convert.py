"""Conversions between torch tensors, ndarrays and Arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import torch
from numpy.lib.array_utils import byte_bounds
from torch.utils import _pytree as pytree

from ..array import Array
from ..dtypes import DTYPES
from ..errors import ArgumentError

AnyTensor: TypeAlias = torch.Tensor | np.ndarray | Array

_NUMPY_TYPES: dict[torch.dtype, np.dtype] = {
    getattr(torch, dtype.name): dtype for dtype in DTYPES.values()
}
_TORCH_TYPES = {numpy: dtype for dtype, numpy in _NUMPY_TYPES.items()}


def is_tensor(value: object) -> TypeGuard[AnyTensor]:
    return isinstance(value, AnyTensor)


def torch_dtype(tensor: AnyTensor) -> torch.dtype:
    """The element type of `tensor`, if the IR has it, or if it is a torch tensor."""
    if isinstance(tensor, torch.Tensor):
        return tensor.dtype
    if tensor.dtype not in _TORCH_TYPES:
        raise ArgumentError(f"meshfuse has no element type for an array of {tensor.dtype}")
    return _TORCH_TYPES[tensor.dtype]


def numpy_dtype(dtype: torch.dtype, what: str) -> np.dtype:
    """NumPy's name for the element type of the tensor that `what` describes."""
    if dtype not in _NUMPY_TYPES:
        known = ", ".join(map(str, _NUMPY_TYPES.values()))
        raise ArgumentError(f"{what} has the element type {dtype}, which is not one of {known}")
    return _NUMPY_TYPES[dtype]


def for_devices(tensor: AnyTensor) -> AnyTensor:
    """`tensor` in a form that `distribute` and executables take, as a rule without a copy."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    if tensor.is_meta:
        raise ArgumentError("a tensor on the meta device has no values to run on")
    return tensor.detach().resolve_neg().cpu()


def from_numpy(array: np.ndarray) -> torch.Tensor:
    """A tensor that shares the memory of `array`, which may hold bf16."""
    if array.dtype == DTYPES["bf16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_torch(tree: Any) -> Any:
    """`tree`, which may be nested, with a whole CPU tensor of its own for each Array."""
    return pytree.tree_map_only(Array, lambda array: from_numpy(array.numpy()), tree)


def _span(tensor: torch.Tensor | np.ndarray) -> range:
    """The addresses from the first byte of `tensor` to its last."""
    if isinstance(tensor, np.ndarray):
        return range(*byte_bounds(tensor))
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    size = (last + 1) * tensor.element_size() if tensor.numel() else 0
    return range(tensor.data_ptr(), tensor.data_ptr() + size)


def overlap(a: torch.Tensor | np.ndarray, b: torch.Tensor | np.ndarray) -> bool:
    """Whether two tensors may have an element in the same memory."""
    first, second = _span(a), _span(b)
    return max(first.start, second.start) < min(first.stop, second.stop)


def check_writable(tensors: Sequence[AnyTensor], index: int, names: Sequence[str]) -> None:
    """Refuses a tensor that `overwrite` cannot change, or not without changing another."""
    tensor, problem = tensors[index], f"the function changes '{names[index]}', which"
    if isinstance(tensor, Array):
        return
    if isinstance(tensor, np.ndarray) and not tensor.flags.writeable:
        raise ArgumentError(f"{problem} is read-only")
    for position, other in enumerate(tensors):
        if position != index and not isinstance(other, Array) and overlap(tensor, other):
            raise ArgumentError(f"{problem} shares memory with '{names[position]}'")


def overwrite(destination: AnyTensor, value: Array) -> None:
    """Gives the caller's `destination` the contents of `value`."""
    if isinstance(destination, torch.Tensor):
        destination.detach().copy_(to_torch(value))
    elif isinstance(destination, np.ndarray):
        destination[...] = value.numpy()
