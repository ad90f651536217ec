"""Tensors that live on devices."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .mesh import Sharding
from .platform import Platform, Target

TensorLike: TypeAlias = Any
"""An ndarray, anything with `__dlpack__` such as a torch tensor, or an Array."""


class Array:
    """A tensor whose shards stay on their devices, and outlive the executable that made them."""

    shape: tuple[int, ...]
    dtype: np.dtype
    sharding: Sharding
    platform: Platform
    shards: dict[int, NDArray[Any]]
    """A copy of the shard on each of this process's devices."""

    @staticmethod
    def from_shards(
        shards: Mapping[int, TensorLike],
        shape: Sequence[int],
        sharding: Sharding,
        target: Target = "cpu",
    ) -> Array:
        """An Array from the shard of each of this process's devices."""
        raise NotImplementedError

    def numpy(self) -> NDArray[Any]:
        """A copy of the whole tensor; bf16 is `ml_dtypes.bfloat16`."""
        raise NotImplementedError

    def __dlpack__(self, **options: Any) -> Any:
        """The whole tensor, for `torch.from_dlpack`; without a copy if one device holds it all."""
        raise NotImplementedError

    def wait(self) -> Array:
        """Blocks until the contents are ready, and returns this Array."""
        raise NotImplementedError

    def reshard(self, sharding: Sharding) -> Array:
        """The same tensor with another sharding."""
        raise NotImplementedError

    def assign(self, value: TensorLike) -> None:
        """Overwrites the contents in place, with a tensor or a scalar: `cache.assign(0)`."""
        raise NotImplementedError


def distribute(tensor: TensorLike, sharding: Sharding, target: Target = "cpu") -> Array:
    """Copies to each device its part of `tensor`, which may be strided."""
    raise NotImplementedError


class Checkpoint:
    """The tensors of safetensors files, of a split checkpoint's index, or of a folder with either."""

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        raise NotImplementedError

    def keys(self) -> list[str]:
        """The names of the tensors."""
        raise NotImplementedError

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A read-only view of the mapped file, so only the parts that are used are ever read."""
        raise NotImplementedError

    def distribute(
        self, name: str, sharding: Sharding, target: Target = "cpu", dtype: DTypeLike | None = None
    ) -> Array:
        """Reads only this process's shards of a tensor, and converts them to `dtype` if given."""
        raise NotImplementedError
