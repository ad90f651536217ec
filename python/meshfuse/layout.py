"""The type of a distributed tensor, in the package's terms and in the runtime's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from .dtypes import DTYPES, ir_name
from .errors import ArgumentError, ShardingError
from .mesh import Mesh, Reduction, Sharding
from .native import core

Box: TypeAlias = tuple[slice, ...]


def describe_type(shape: Sequence[int], dtype: np.dtype) -> str:
    return f"{dtype}{list(shape)}"


def to_shape(shape: Iterable[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentError(f"a shape is a sequence of integers, not {shape!r}") from None
    if not all(0 <= size <= 1 << 48 for size in sizes):
        raise ArgumentError(f"the shape {sizes} has a size outside 0 to 2^48")
    return sizes


@dataclass(frozen=True, eq=False)
class Layout:
    """A shape, an element type and a sharding that suit each other, and the runtime's `handle`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    sharding: Sharding
    handle: core.Layout

    @staticmethod
    def create(shape: Sequence[int], dtype: DTypeLike, sharding: Sharding) -> Layout:
        if not isinstance(sharding, Sharding):
            raise ShardingError(f"expected a sharding, as Mesh.shard makes, but got {sharding!r}")
        return _create(to_shape(shape), ir_name(dtype), sharding)

    @staticmethod
    def of(handle: core.Layout) -> Layout:
        element, shape, axes, devices, dims, partial, reduction = handle.describe()
        names = [name for name, _ in axes]
        sharding = Mesh(dict(axes), devices).shard(
            *([names[axis] for axis in split] for split, _ in dims),
            units=[unit for _, unit in dims],
            partial=[names[axis] for axis in partial],
            reduction=cast(Reduction, reduction.name),
        )
        return Layout(tuple(shape), DTYPES[element.name], sharding, handle)

    @functools.cached_property
    def boxes(self) -> dict[int, Box]:
        """The part that each device holds, in mesh order."""
        boxes = self.handle.boxes()
        return {
            device: tuple(slice(*bounds) for bounds in boxes[device])
            for device in self.sharding.mesh.devices
        }

    def shape_on(self, device: int) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.boxes[device])

    @functools.cached_property
    def whole_holders(self) -> list[int]:
        """The devices whose shard is the whole tensor."""
        if self.sharding.partial:
            return []
        return [device for device in self.boxes if self.shape_on(device) == self.shape]

    def places_like(self, other: Layout) -> bool:
        """Whether each device holds the same data under both."""
        mine, theirs = self.sharding, other.sharding
        if mine.partial or theirs.partial:
            pending = [(each.mesh, set(each.partial), each.reduction) for each in (mine, theirs)]
            if pending[0] != pending[1]:
                return False
        return self.boxes == other.boxes


@functools.lru_cache(maxsize=1024)
def _create(shape: tuple[int, ...], element: str, sharding: Sharding) -> Layout:
    axes = sharding.mesh.axes
    number = list(axes).index
    handle = core.Layout.create(
        core.ElementType[element],
        shape,
        list(axes.items()),
        sharding.mesh.devices,
        [
            (list(map(number, split)), unit)
            for split, unit in zip(sharding.dims, sharding.units, strict=True)
        ],
        list(map(number, sharding.partial)),
        core.Reduction[sharding.reduction],
    )
    return Layout(shape, DTYPES[element], sharding, handle)
