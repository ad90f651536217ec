"""Weights straight from safetensors files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike, NDArray

from .array import Array, distribute
from .dtypes import DTYPES, ir_name
from .errors import FileError
from .host import from_native
from .mesh import Sharding
from .native import core
from .platform import Target, platform_of


class MissingTensorError(FileError, KeyError):
    """A checkpoint has no tensor of that name."""

    __str__ = FileError.__str__


class Checkpoint(Mapping[str, NDArray[Any]]):
    """The tensors of safetensors files, of a split checkpoint's index, or of a folder of either.

    Each is a read-only view of a mapped file, so only the parts that are used are ever read.
    """

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        self._files = [file for path in paths for file in _files_at(Path(path))]
        self._tensors: dict[str, NDArray[Any] | str] = {}
        for file in self._files:
            tensors = core.map_safetensors(file)
            if repeated := sorted(tensors.keys() & self._tensors.keys()):
                raise FileError(f"{file}: the tensor {repeated[0]!r} is in an earlier file too")
            self._tensors |= tensors

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise MissingTensorError(f"there is no tensor {name!r} in {', '.join(self._files)}")
        tensor = self._tensors[name]
        if isinstance(tensor, str):
            raise FileError(tensor)
        return from_native(tensor)

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def distribute(
        self, name: str, sharding: Sharding, target: Target = "cpu", dtype: DTypeLike | None = None
    ) -> Array:
        """Reads only this process's shards of a tensor, and converts them to `dtype` if given."""
        tensor = self[name]
        wanted = tensor.dtype if dtype is None else DTYPES[ir_name(dtype)]
        if wanted == tensor.dtype or sharding.partial:
            return distribute(tensor.astype(wanted, copy=False), sharding, target)
        shards = {
            device: tensor[box].astype(wanted)
            for device, box in sharding.boxes(tensor.shape).items()
            if platform_of(target).is_local(device)
        }
        return Array.from_shards(shards, tensor.shape, sharding, target, dtype=wanted)


def _files_at(path: Path) -> list[str]:
    if not path.is_dir():
        return [str(path)]
    files = sorted(path.glob("*.safetensors.index.json")) or sorted(path.glob("*.safetensors"))
    if not files:
        raise FileError(f"{path}: the folder holds no safetensors file or index")
    return list(map(str, files))
