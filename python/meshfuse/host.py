"""Other libraries' tensors as NumPy arrays, and those as the native module takes them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .dtypes import DTYPES
from .errors import ArgumentError
from .layout import describe_type
from .native import core

TensorLike: TypeAlias = Any
"""An ndarray, anything with `__dlpack__` such as a torch tensor, an Array, a number or a list."""

DLPACK_CPU = 1
DLPACK_CUDA = 2

_BF16 = DTYPES["bf16"]


def as_native(tensor: NDArray[Any]) -> NDArray[Any]:
    """The native module knows only NumPy's own types, so bf16 crosses as uint16."""
    return tensor.view(np.uint16) if tensor.dtype == _BF16 else tensor


def from_native(tensor: NDArray[Any]) -> NDArray[Any]:
    return tensor.view(_BF16) if tensor.dtype == np.uint16 else tensor


def gpu_of(tensor: TensorLike) -> int | None:
    """The GPU that holds another library's tensor, if one does."""
    if isinstance(tensor, np.ndarray) or not hasattr(tensor, "__dlpack_device__"):
        return None
    try:
        kind, ordinal = tensor.__dlpack_device__()
    except (BufferError, RuntimeError, ValueError) as error:
        raise _refusal(tensor, error) from error
    return int(ordinal) if kind == DLPACK_CUDA else None


def export(tensor: TensorLike, **options: Any) -> Any:
    """The DLPack capsule of another library's tensor."""
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if _is_negated(tensor):
        tensor = tensor.resolve_neg()
    try:
        _require_memory(tensor)
        try:
            return tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return tensor.__dlpack__(**options)
    except (BufferError, RuntimeError, ValueError) as error:
        raise _refusal(tensor, error) from error


def _require_memory(tensor: TensorLike) -> None:
    """PyTorch exports a fake or a freed tensor as if its storage lay at address 0."""
    if hasattr(tensor, "untyped_storage") and tensor.numel():
        storage = tensor.untyped_storage()
        if storage.device.type == "meta" or not storage.data_ptr():
            raise BufferError("it has no memory")


def _is_negated(tensor: TensorLike) -> bool:
    """PyTorch may negate a view by a flag alone, which DLPack drops."""
    return hasattr(tensor, "is_neg") and tensor.is_neg()


def _refusal(tensor: TensorLike, reason: object) -> ArgumentError:
    return ArgumentError(f"cannot read a {type(tensor).__name__}: {reason}")


def to_numpy(tensor: TensorLike, dtype: np.dtype | None = None) -> NDArray[Any]:
    """A view of `tensor` where possible. Only Python's own numbers are converted to `dtype`."""
    if isinstance(tensor, np.ndarray | np.generic):
        array = np.asarray(tensor)
        if array.dtype.isnative and array.flags.aligned:
            return array
        return array.astype(array.dtype.newbyteorder("="))
    if hasattr(tensor, "__dlpack__"):
        return _from_dlpack(tensor)
    if isinstance(tensor, int | float | list | tuple):
        return _from_numbers(tensor, dtype)
    raise _refusal(tensor, "it is not an ndarray, a DLPack tensor, a number or a list")


def _from_dlpack(tensor: TensorLike) -> NDArray[Any]:
    if gpu_of(tensor) is not None:
        raise _refusal(tensor, "it is on a GPU; give such shards to Array.from_shards")
    capsule = export(tensor)
    try:
        is_bf16, view = core.view_in_numpy(capsule)
    except (BufferError, RuntimeError, TypeError) as error:
        raise _refusal(tensor, "meshfuse lacks its element type or its device") from error
    return view.view(_BF16) if is_bf16 else view


def _from_numbers(numbers: Any, dtype: np.dtype | None) -> NDArray[Any]:
    try:
        array = np.asarray(numbers)
        if dtype is None or array.dtype.kind not in "bif":
            return array
        converted = np.asarray(numbers, dtype)
    except (OverflowError, ValueError) as error:
        raise _refusal(numbers, error) from error
    if dtype.kind in "bi" and not np.array_equal(converted, array):
        raise _refusal(numbers, f"its values do not fit {dtype}")
    return converted


def check_type(what: str, given: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuses an ndarray or an Array of another shape or type."""
    if given.shape != shape or given.dtype != dtype:
        wanted, found = describe_type(shape, dtype), describe_type(given.shape, given.dtype)
        raise ArgumentError(f"{what} must be {wanted}, but is {found}")


def is_writable(tensor: TensorLike) -> bool:
    """Whether `to_numpy` gives the tensor's own memory, and that may be written."""
    if isinstance(tensor, np.ndarray):
        return tensor.flags.writeable and tensor.flags.aligned and tensor.dtype.isnative
    if not hasattr(tensor, "__dlpack__") or _is_negated(tensor):
        return False
    return core.is_writable(export(tensor))
