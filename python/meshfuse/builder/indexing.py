"""Ops that read or write at run-time positions. An index that is negative or too large reads zero
and writes nothing."""

from __future__ import annotations

from typing import Literal

from ..errors import ArgumentError
from .checks import Shape, check_choice, check_dtype, check_shape, common_dtype, resized, to_dim
from .dtypes import INDICES
from .value import Value

ScatterMode = Literal["add", "overwrite"]


def gathered_shape(op: str, x: Value, indices: Value, dim: int, batch: int) -> Shape:
    check_dtype(f"the indices of {op}", indices.dtype, INDICES)
    if not 0 <= batch <= dim or indices.shape[:batch] != x.shape[:batch]:
        raise ArgumentError(
            f"{op}: {x.shape} and the indices {indices.shape} must share their first {batch} "
            f"dimensions, which must lie before dimension {dim}"
        )
    return resized(x.shape, dim, *indices.shape[batch:])


def gather(x: Value, indices: Value, dim: int = 0, batch: int = 0) -> Value:
    """`result[b, p, i, q] = x[b, p, indices[b, i], q]`, where `b` spans `batch` dimensions."""
    dim = to_dim("gather", dim, x.ndim)
    shape = gathered_shape("gather", x, indices, dim, batch)
    syntax = "{all} dim {dim} batch {batch}"
    return x.builder.emit("gather", syntax, [x, indices], shape, x.dtype, dim=dim, batch=batch)


def scatter(
    x: Value,
    indices: Value,
    updates: Value,
    dim: int = 0,
    batch: int = 0,
    *,
    mode: ScatterMode = "overwrite",
    unique: bool = False,
) -> Value:
    """`x` with `updates` written or added where `gather` would have read them.

    The last of equal indices wins an overwrite. `unique` promises that no two are equal.
    """
    check_choice("scatter", mode, ScatterMode)
    dim = to_dim("scatter", dim, x.ndim)
    check_shape(
        "scatter", "the updates", updates, gathered_shape("scatter", x, indices, dim, batch)
    )
    dtype = common_dtype("scatter", [x, updates])
    syntax = "{mode} {all} dim {dim} batch {batch}" + (" unique" if unique else "")
    operands = [x, indices, updates]
    return x.builder.emit(
        "scatter", syntax, operands, x.shape, dtype, mode=mode, dim=dim, batch=batch
    )


def _check_window(op: str, x: Value, offset: Value, dim: int) -> int:
    check_dtype(f"the offset of {op}", offset.dtype, INDICES)
    check_shape(op, "the offset", offset, ())
    return to_dim(op, dim, x.ndim)


def dynamic_slice(x: Value, offset: Value, size: int, dim: int = 0) -> Value:
    """The `size` elements along `dim` from the scalar `offset` on."""
    dim = _check_window("dynamic_slice", x, offset, dim)
    shape = resized(x.shape, dim, size)
    return x.builder.emit("dynamic_slice", "{all} dim {dim}", [x, offset], shape, x.dtype, dim=dim)


def dynamic_update(x: Value, offset: Value, update: Value, dim: int = 0) -> Value:
    """`x` with `update` along `dim` from the scalar `offset` on. On state it works in place."""
    op = "dynamic_update"
    dim = _check_window(op, x, offset, dim)
    check_shape(
        op, "the update", update, resized(x.shape, dim, *update.shape[dim : dim + 1] or [1])
    )
    dtype = common_dtype(op, [x, update])
    return x.builder.emit(op, "{all} dim {dim}", [x, offset, update], x.shape, dtype, dim=dim)
