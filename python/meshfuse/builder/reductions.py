"""Ops that combine elements along dimensions, and what is composed of them.

The compositions compute half types in f32, and round once.
"""

from __future__ import annotations

import math
from typing import Literal

from ..errors import ArgumentError
from . import elementwise as each
from .checks import Dims, check_choice, check_dtype, resized, to_dim, to_dims
from .dtypes import FLOATS, INDICES, DType, DTypeLike
from .layout import broadcast_to, expand_dims
from .value import Value

Combiner = Literal["sum", "prod", "max", "min"]


def reduce(kind: Combiner, x: Value, dims: Dims = None, keepdims: bool = False) -> Value:
    """Reduces `dims` away, or to size 1. The type stays: on `i1`, a sum is an "or"."""
    check_choice("reduce", kind, Combiner)
    dims = sorted(to_dims(kind, dims, x.ndim))
    if not dims:
        return x
    shape = [size for dim, size in enumerate(x.shape) if dim not in dims]
    x = x.builder.emit(
        "reduce", "{kind} {0} dims {dims}", [x], shape, x.dtype, kind=kind, dims=dims
    )
    return expand_dims(x, dims) if keepdims else x


def scan(kind: Combiner, x: Value, dim: int) -> Value:
    """The running reduction along `dim`, each element included."""
    check_choice("scan", kind, Combiner)
    dim = to_dim("scan", dim, x.ndim)
    return x.builder.emit("scan", "{kind} {0} dim {dim}", [x], x.shape, x.dtype, kind=kind, dim=dim)


def argmax(x: Value, dim: int, dtype: DTypeLike = DType.I64) -> Value:
    """The index of the first largest element along `dim`. NaN counts as the largest."""
    check_dtype("the result of argmax", DType.of(dtype), INDICES)
    dim = to_dim("argmax", dim, x.ndim)
    if x.shape[dim] == 0:
        raise ArgumentError(f"argmax: dimension {dim} of {x.shape} is empty")
    return x.builder.emit("argmax", "{0} dim {dim}", [x], resized(x.shape, dim), dtype, dim=dim)


def argmin(x: Value, dim: int, dtype: DTypeLike = DType.I64) -> Value:
    """The index of the first smallest element along `dim`. NaN counts as the smallest."""
    # The lowest integer has no negation, but flipping the bits reverses the order too.
    return argmax(-x if x.dtype.is_float else ~x, dim, dtype)


def spread(reduced: Value, like: Value, dims: Dims) -> Value:
    """Repeats a reduction of `like` over `dims` to the shape of `like`."""
    dims = to_dims("spread", dims, like.ndim)
    return broadcast_to(reduced, like.shape, [dim for dim in range(like.ndim) if dim not in dims])


def _prepare(op: str, x: Value, dims: Dims) -> tuple[Value, list[int]]:
    check_dtype(op, x.dtype, FLOATS)
    return each.widen(x), to_dims(op, dims, x.ndim)


def _finish(result: Value, x: Value, dims: list[int], keepdims: bool) -> Value:
    return expand_dims(result.astype(x.dtype), dims if keepdims else [])


def mean(x: Value, dims: Dims = None, keepdims: bool = False) -> Value:
    wide, dims = _prepare("mean", x, dims)
    return _finish(wide.sum(dims) / math.prod(x.shape[dim] for dim in dims), x, dims, keepdims)


def var(x: Value, dims: Dims = None, keepdims: bool = False, correction: float = 0) -> Value:
    """The sum of squared deviations, over their number less `correction`."""
    wide, dims = _prepare("var", x, dims)
    centered = wide - spread(mean(wide, dims), x, dims)
    count = max(math.prod(x.shape[dim] for dim in dims) - correction, 0)
    return _finish((centered * centered).sum(dims) / count, x, dims, keepdims)


def _largest(x: Value, dims: list[int]) -> Value:
    """The shift that keeps `exp` finite. It cancels out, so its gradient is not worth computing."""
    largest = x.max(dims)
    return each.stop_gradient(largest) if x.builder.has_trainable else largest


def logsumexp(x: Value, dims: Dims = None, keepdims: bool = False) -> Value:
    wide, dims = _prepare("logsumexp", x, dims)
    largest = _largest(wide, dims)
    shift = each.where(abs(largest) == math.inf, 0, largest)
    total = each.exp(wide - spread(shift, x, dims)).sum(dims)
    return _finish(each.log(total) + shift, x, dims, keepdims)


def softmax(x: Value, dims: Dims = -1) -> Value:
    wide, dims = _prepare("softmax", x, dims)
    weights = each.exp(wide - spread(_largest(wide, dims), x, dims))
    return (weights * spread(1 / weights.sum(dims), x, dims)).astype(x.dtype)


def log_softmax(x: Value, dims: Dims = -1) -> Value:
    wide, dims = _prepare("log_softmax", x, dims)
    shifted = wide - spread(_largest(wide, dims), x, dims)
    return (shifted - spread(each.log(each.exp(shifted).sum(dims)), x, dims)).astype(x.dtype)


def rms_norm(x: Value, scale: Value | None = None, *, dims: Dims = -1, eps: float = 1e-6) -> Value:
    """`x / sqrt(mean(x * x) + eps) * scale`."""
    wide, dims = _prepare("rms_norm", x, dims)
    result = wide * spread(each.rsqrt(mean(wide * wide, dims) + eps), x, dims)
    if scale is not None:
        result = result * scale.astype(wide.dtype)
    return result.astype(x.dtype)


def layer_norm(
    x: Value,
    scale: Value | None = None,
    shift: Value | None = None,
    *,
    dims: Dims = -1,
    eps: float = 1e-5,
) -> Value:
    """`(x - mean(x)) / sqrt(var(x) + eps) * scale + shift`."""
    wide, dims = _prepare("layer_norm", x, dims)
    result = rms_norm(wide - spread(mean(wide, dims), x, dims), scale, dims=dims, eps=eps)
    if shift is not None:
        result = result + shift.astype(wide.dtype)
    return result.astype(x.dtype)
