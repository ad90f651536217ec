"""Ops that rearrange elements, or move them between devices."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence

import numpy as np

from ..errors import ArgumentError
from ..layout import to_shape
from ..mesh import Sharding
from .checks import Dims, common_dtype, resized, to_dim, to_dims
from .dtypes import Scalar, literal
from .indexing import gather
from .value import Value


def constrain(x: Value, sharding: Sharding) -> Value:
    """`x` with this sharding, from which propagation goes on in both directions."""
    if x.sharding == sharding:
        return x
    return x.builder.emit("reshard", "{0}", [x], x.shape, x.dtype, sharding)


def broadcast_to(x: Value, shape: Sequence[int], dims: Sequence[int] | None = None) -> Value:
    """Repeats `x`. Its dimensions become the ascending `dims` of `shape`: by default, the last."""
    shape = to_shape(shape)
    if dims is None:
        dims = range(max(len(shape) - x.ndim, 0), len(shape))
    dims = to_dims("broadcast_to", dims, len(shape))
    if (
        len(dims) != x.ndim
        or dims != sorted(dims)
        or any(size not in (1, shape[dim]) for size, dim in zip(x.shape, dims, strict=True))
    ):
        raise ArgumentError(
            f"broadcast_to: {x.shape} does not fit the dimensions {dims} of {shape}"
        )
    if shape == x.shape:
        return x
    if (op := x.made_by("constant")) and "number" in op.attributes:
        return x.builder.full(shape, op.attributes["number"], x.dtype)
    return x.builder.emit("broadcast", "{0} dims {dims}", [x], shape, x.dtype, dims=dims)


def transpose(x: Value, dims: Sequence[int] | None = None) -> Value:
    """Dimension `i` of the result is dimension `dims[i]` of `x`. By default they are reversed."""
    dims = to_dims("transpose", range(x.ndim)[::-1] if dims is None else dims, x.ndim)
    if len(dims) != x.ndim:
        raise ArgumentError(f"transpose: {dims} must list every dimension of {x.shape}")
    if dims == sorted(dims):
        return x
    shape = [x.shape[dim] for dim in dims]
    return x.builder.emit("transpose", "{0} dims {dims}", [x], shape, x.dtype, dims=dims)


def move_dims(x: Value, dims: Dims, start: int) -> Value:
    """Transposes `x` so that `dims` lie side by side from `start`. The rest keep their order."""
    moved = to_dims("move_dims", dims, x.ndim)
    rest = [dim for dim in range(x.ndim) if dim not in moved]
    start = to_dim("move_dims", start, len(rest) + 1)
    return transpose(x, rest[:start] + moved + rest[start:])


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """The same elements in row-major order. One size may be -1, for what is left."""
    sizes = list(shape)
    if sizes.count(-1) == 1 and math.prod(sizes) < 0:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    if min(sizes, default=0) < 0 or math.prod(sizes) != x.size:
        raise ArgumentError(f"reshape: {x.shape} cannot become {tuple(shape)}")
    if tuple(sizes) == x.shape:
        return x
    if (op := x.made_by("reshape")) and tuple(sizes) == op.operands[0].shape:
        return op.operands[0]
    return x.builder.emit("reshape", "{0}", [x], sizes, x.dtype)


def expand_dims(x: Value, dims: int | Sequence[int]) -> Value:
    """Adds dimensions of size 1, which become `dims` of the result."""
    rank = x.ndim + (len(dims) if isinstance(dims, Sequence) else 1)
    added, sizes = to_dims("expand_dims", dims, rank), iter(x.shape)
    return reshape(x, [1 if dim in added else next(sizes) for dim in range(rank)])


def slice(x: Value, dim: int, start: int | None, stop: int | None = None, step: int = 1) -> Value:
    """`start:stop:step` along `dim`, by Python's rules."""
    dim = to_dim("slice", dim, x.ndim)
    if step == 0:
        raise ArgumentError("slice: the step cannot be 0")
    kept = range(x.shape[dim])[start:stop:step]
    shape = resized(x.shape, dim, len(kept))
    if not kept:
        return x.builder.full(shape, 0, x.dtype)
    if len(kept) == 1:
        step = 1
    if step < 0:
        # The dialect's steps are positive, so this is a look-up.
        return gather(x, x.builder.iota([len(kept)], 0, "i64") * step + kept[0], dim)
    if shape == x.shape:
        return x
    starts = list(resized((0,) * x.ndim, dim, kept[0]))
    steps = list(resized((1,) * x.ndim, dim, operator.index(step)))
    syntax = "{0} starts {starts}" + (" steps {steps}" if step != 1 else "")
    return x.builder.emit("slice", syntax, [x], shape, x.dtype, starts=starts, steps=steps)


def subscript(x: Value, key: object) -> Value:
    """`x[key]`, with integers, slices, None and one `...` as in NumPy."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    spare = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise ArgumentError(f"{key} has too many indices for the shape {x.shape}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [builtins.slice(None)] * spare

    shape, dim = [], 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, builtins.slice):
            x = slice(x, dim, item.start, item.stop, 1 if item.step is None else item.step)
            shape.append(x.shape[dim])
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not -x.shape[dim] <= item < x.shape[dim]:
                raise ArgumentError(
                    f"index {item} is outside dimension {dim}, of size {x.shape[dim]}"
                )
            x = slice(x, dim, int(item), int(item) + 1 or None)
        else:
            raise ArgumentError(
                f"cannot index with {type(item).__name__}; look up with ops.gather()"
            )
        dim += 1
    return reshape(x, shape)


def split(x: Value, sizes: Sequence[int], dim: int = 0) -> list[Value]:
    """Consecutive slices along `dim`, with these sizes."""
    if sum(to_shape(sizes)) != x.shape[to_dim("split", dim, x.ndim)]:
        raise ArgumentError(f"split: {list(sizes)} do not add up to dimension {dim} of {x.shape}")
    return [slice(x, dim, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]


def concat(values: Sequence[Value], dim: int = 0) -> Value:
    if not values:
        raise ArgumentError("concat: needs at least one value")
    x, dtype = values[0], common_dtype("concat", values)
    dim = to_dim("concat", dim, x.ndim)
    if len({(each.ndim, resized(each.shape, dim)) for each in values}) != 1:
        shapes = " and ".join(str(each.shape) for each in values)
        raise ArgumentError(f"concat: the shapes {shapes} may differ only in dimension {dim}")
    shape = resized(x.shape, dim, sum(each.shape[dim] for each in values))
    values = [each for each in values if each.shape[dim] > 0] or [x]
    if len(values) == 1:
        return values[0]
    return x.builder.emit("concat", "{all} dim {dim}", values, shape, dtype, dim=dim)


def stack(values: Sequence[Value], dim: int = 0) -> Value:
    """Joins values of one shape along a new dimension."""
    return concat([expand_dims(x, dim) for x in values], dim)


def pad(x: Value, widths: Sequence[tuple[int, int]], value: Scalar = 0) -> Value:
    """Surrounds `x` with `value`. `widths` has the amounts before and after each dimension."""
    if len(widths) != x.ndim or any(min(pair) < 0 for pair in widths):
        raise ArgumentError(
            f"pad: {x.shape} needs {x.ndim} pairs of widths from 0 up, not {list(widths)}"
        )
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
    if shape == x.shape:
        return x
    attributes = {
        "starts": [operator.index(before) for before, _ in widths],
        "value": f"{literal(value, x.dtype)} : {x.dtype}",
    }
    syntax = "{0} starts {starts} value ({value})"
    return x.builder.emit("pad", syntax, [x], shape, x.dtype, None, **attributes)
