"""Views, and other ops that rearrange elements by a fixed plan."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder import DType, Value, ops
from ...builder.checks import resized
from .registry import Call, Refused, translates


@translates("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def _reshape(call: Call, x: Value, *how: object) -> Value:
    return x.reshape(call.shape)


@translates("permute")
def _permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return ops.transpose(x, dims)


@translates("expand")
def _expand(call: Call, x: Value, shape: Sequence[int], *, implicit: bool) -> Value:
    return ops.broadcast_to(x, call.shape)


@translates("slice.Tensor")
def _slice(call: Call, x: Value, dim: int, start: int | None, stop: int | None, step: int) -> Value:
    return ops.slice(x, dim, start, stop, step)


@translates("select.int")
def _select(call: Call, x: Value, dim: int, index: int) -> Value:
    return ops.slice(x, dim, index, index + 1 or None).reshape(call.shape)


@translates("split_with_sizes")
def _split(call: Call, x: Value, sizes: Sequence[int], dim: int) -> list[Value]:
    return ops.split(x, sizes, dim)


@translates("cat")
def _cat(call: Call, values: Sequence[Value], dim: int) -> Value:
    # PyTorch lets a tensor of the shape (0,) join those of any other.
    return ops.concat([call.convert(x) for x in values if x.shape != (0,)] or values[:1], dim)


@translates("constant_pad_nd")
def _pad(call: Call, x: Value, amounts: Sequence[int], value: float) -> Value:
    widths = [(0, 0)] * x.ndim
    for place, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        # The last dimension comes first, and a negative amount cuts.
        dim = x.ndim - 1 - place
        x = ops.slice(x, dim, max(-before, 0), x.shape[dim] + min(after, 0))
        widths[dim] = (max(before, 0), max(after, 0))
    return ops.pad(x, widths, call.number(value))


@translates("repeat")
def _repeat(call: Call, x: Value, counts: Sequence[int]) -> Value:
    x = ops.expand_dims(x, range(len(counts) - x.ndim))
    for dim, count in enumerate(counts):
        if count != 1:
            x = _repeated(x, dim, count, is_interleaved=False)
    return x


@translates("repeat_interleave.self_int")
def _repeat_interleave(
    call: Call, x: Value, count: int, dim: int | None, *, output_size: int | None
) -> Value:
    if dim is None:
        x, dim = x.reshape(x.size), 0
    return _repeated(x, dim % x.ndim, count, is_interleaved=True)


def _repeated(x: Value, dim: int, count: int, *, is_interleaved: bool) -> Value:
    added = dim + is_interleaved
    apart = ops.expand_dims(x, added)
    apart = ops.broadcast_to(apart, resized(apart.shape, added, count))
    return apart.reshape(resized(x.shape, dim, x.shape[dim] * count))


@translates("flip")
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.ndim else ():
        x = ops.slice(x, dim, None, None, -1)
    return x


def _distance_above_diagonal(x: Value) -> Value:
    shape = x.shape[-2:]
    return x.builder.iota(shape, 1, DType.I64) - x.builder.iota(shape, 0, DType.I64)


@translates("tril")
def _tril(call: Call, x: Value, diagonal: int) -> Value:
    return ops.where(_distance_above_diagonal(x) <= diagonal, x, 0)


@translates("triu")
def _triu(call: Call, x: Value, diagonal: int) -> Value:
    return ops.where(_distance_above_diagonal(x) >= diagonal, x, 0)


@translates("diagonal")
def _diagonal(call: Call, x: Value, offset: int, first: int, second: int) -> Value:
    x = ops.move_dims(x, [first, second], -1)
    *rest, rows, columns = x.shape
    start = offset if offset >= 0 else -offset * columns
    stop = start + call.shape[-1] * (columns + 1)
    return ops.slice(x.reshape(*rest, rows * columns), -1, start, stop, columns + 1)


@translates("unfold")
def _unfold(call: Call, x: Value, dim: int, size: int, step: int) -> Value:
    if x.ndim == 0:
        raise Refused("it is not supported on a tensor of rank 0")
    dim %= x.ndim
    shape = (call.shape[dim], size)
    indices = x.builder.iota(shape, 0, DType.I64) * step + x.builder.iota(shape, 1, DType.I64)
    return ops.move_dims(ops.gather(x, indices, dim), dim + 1, -1)
