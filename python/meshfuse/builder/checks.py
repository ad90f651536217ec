"""The checks of shapes, dimensions and types that many ops share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, get_args

from ..errors import ArgumentError, ShardingError
from ..mesh import Sharding
from .dtypes import DType

if TYPE_CHECKING:
    from .value import Value

Shape: TypeAlias = tuple[int, ...]
Dims: TypeAlias = int | Sequence[int] | None
"""One dimension, several, or None for all. Negative ones count from the end."""


def resized(shape: Shape, dim: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in place of dimension `dim`."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def to_dim(op: str, dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise ArgumentError(f"{op}: a tensor of rank {rank} has no dimension {dim}")
    return operator.index(dim) % rank


def to_dims(op: str, dims: Dims, rank: int) -> list[int]:
    """Distinct dimensions counted from the start, in the order given."""
    if dims is None:
        return list(range(rank))
    found = [to_dim(op, dim, rank) for dim in (dims if isinstance(dims, Sequence) else [dims])]
    if len(set(found)) != len(found):
        raise ArgumentError(f"{op}: {dims} names a dimension twice")
    return found


def broadcast_shapes(op: str, *shapes: Shape) -> Shape:
    """The shape to which NumPy would broadcast them all."""
    result = []
    for dim in range(-max(map(len, shapes), default=0), 0):
        sizes = {shape[dim] for shape in shapes if len(shape) >= -dim} - {1}
        if len(sizes) > 1:
            raise ArgumentError(
                f"{op}: the shapes {' and '.join(map(str, shapes))} do not broadcast"
            )
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


def check_choice(op: str, choice: str, choices: object) -> None:
    """`choices` is a `Literal` of strings."""
    if choice not in get_args(choices):
        raise ArgumentError(f"{op}: '{choice}' is not one of {', '.join(get_args(choices))}")


def check_dtype(op: str, dtype: DType, allowed: Sequence[DType]) -> None:
    if dtype not in allowed:
        raise ArgumentError(f"{op}: takes {', '.join(allowed)}, but not {dtype}")


def common_dtype(op: str, values: Sequence[Value]) -> DType:
    dtypes = list(dict.fromkeys(value.dtype for value in values))
    if len(dtypes) != 1:
        raise ArgumentError(
            f"{op}: the element types {' and '.join(dtypes)} differ; cast with astype()"
        )
    return dtypes[0]


def check_shape(op: str, what: str, value: Value, shape: Shape) -> None:
    if value.shape != shape:
        raise ArgumentError(f"{op}: {what} must have the shape {shape}, but has {value.shape}")


def check_sharding(what: str, sharding: Sharding, shape: Shape) -> None:
    if not isinstance(sharding, Sharding):
        raise ShardingError(f"{what}: expected a Sharding, but got {sharding!r}")
    if sharding.rank != len(shape):
        raise ShardingError(f"{what}: {sharding} does not have the rank of the shape {shape}")
    if any(size % unit for size, unit in zip(shape, sharding.units, strict=True)):
        raise ShardingError(f"{what}: the units of {sharding} do not divide the shape {shape}")
