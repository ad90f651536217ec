"""Weights straight from safetensors files, and checkpoints that load under any sharding."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .array import Array, distribute
from .dtypes import DTYPES
from .errors import ArgumentError, FileError
from .host import from_native
from .layout import Layout
from .mesh import Sharding
from .native import core, native_path
from .platform import Target, platform_of


class MissingTensorError(FileError, KeyError):
    """A checkpoint has no tensor of that name."""

    __str__ = FileError.__str__


def save_checkpoint(
    folder: str | os.PathLike[str],
    arrays: Mapping[str, Array],
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Makes `arrays`, and `metadata` as JSON, the checkpoint in `folder`.

    A name such as "w[:,0:768]" is a part of the tensor "w". If the save fails or is killed, the
    previous checkpoint stays whole. Under mpirun all processes call this together, and each writes
    only shards that it holds.
    """
    if not isinstance(arrays, Mapping):
        raise ArgumentError(f"the arrays are a dict by name, not a {type(arrays).__name__}")
    for name, array in arrays.items():
        if not isinstance(name, str) or not isinstance(array, Array):
            raise ArgumentError(
                f"a checkpoint holds Arrays by name, not a {type(array).__name__} under {name!r}"
            )
    try:
        text = json.dumps({} if metadata is None else {**metadata})
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"the metadata must be a dict that JSON can hold: {error}") from error
    handles = {name: array._usable() for name, array in arrays.items()}
    core.save_checkpoint(native_path(folder), handles, text)


class Checkpoint(Mapping[str, NDArray[Any]]):
    """The tensors of safetensors files, of a split checkpoint's index, of a folder of either, or of
    a folder that `save_checkpoint` wrote.

    Files are mapped, so only the parts that are used are ever read. Tensors are read-only. The keys
    are whole tensors, but wherever a name is asked for, a part such as "w[:,0:768]" serves too.
    """

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        self._files = [file for path in paths for file in _files_at(Path(native_path(path)))]
        self._saved: dict[str, core.Checkpoint] = {}
        self._tensors: dict[str, NDArray[Any] | core.Checkpoint | str] = {}
        for file in self._files:
            tensors: Mapping[str, NDArray[Any] | core.Checkpoint | str]
            if core.Checkpoint.is_at(file):
                saved = self._saved[file] = core.Checkpoint.open(file)
                tensors = dict.fromkeys(saved.names(), saved)
            else:
                tensors = core.map_safetensors(file)
            if repeated := sorted(tensors.keys() & self._tensors.keys()):
                raise FileError(f"{file}: the tensor {repeated[0]!r} is in an earlier file too")
            self._tensors |= tensors

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """What `save_checkpoint` was given; empty for other files."""
        metadata: dict[str, Any] = {}
        for file, saved in self._saved.items():
            try:
                metadata |= {**json.loads(saved.metadata or "{}")}
            except (TypeError, ValueError) as error:
                raise FileError(f"{file}: the metadata is not a JSON object") from error
        return metadata

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        if name in self._tensors:
            return True
        part = core.parse_part(name) if isinstance(name, str) else None
        return part is not None and part[0] in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of a tensor, without reading it."""
        source = self._find(name)
        return source.shape if isinstance(source, np.ndarray) else tuple(source.describe(name)[1])

    def dtype(self, name: str) -> np.dtype:
        """The type of a tensor's elements, without reading it."""
        source = self._find(name)
        if isinstance(source, np.ndarray):
            return source.dtype
        return DTYPES[source.describe(name)[0].name]

    def read(self, name: str, box: Sequence[slice] = ()) -> NDArray[Any]:
        """`self[name][box]`, without reading the rest. The slices have no step."""
        source, shape = self._find(name), self.shape(name)
        if len(box) > len(shape) or not all(
            isinstance(part, slice) and part.step in (None, 1) for part in box
        ):
            raise ArgumentError(f"a box of {name!r} is up to {len(shape)} slices without a step")
        if isinstance(source, np.ndarray):
            index: Any = (*box, ...)
            return np.asarray(source[index])
        whole = [slice(None)] * (len(shape) - len(box))
        ranges = [range(size)[part] for size, part in zip(shape, [*box, *whole], strict=True)]
        bounds = [(part.start, part.start + len(part)) for part in ranges]
        return from_native(source.read(name, bounds))

    def distribute(
        self, name: str, sharding: Sharding, target: Target = "cpu", dtype: DTypeLike | None = None
    ) -> Array:
        """Reads only this process's shards of a tensor, and converts them to `dtype` if given."""
        source, stored, platform = self._find(name), self.dtype(name), platform_of(target)
        layout = Layout.create(self.shape(name), stored if dtype is None else dtype, sharding)
        if layout.dtype == stored and not isinstance(source, np.ndarray):
            handle = source.distribute(platform._start(), name, layout.handle)
            return Array(handle, layout, platform)
        if layout.dtype == stored or sharding.partial:
            return distribute(self[name].astype(layout.dtype, copy=False), sharding, platform)
        shards = {
            device: self.read(name, box).astype(layout.dtype)
            for device, box in layout.boxes.items()
            if platform.is_local(device)
        }
        return Array.from_shards(shards, layout.shape, sharding, platform, dtype=layout.dtype)

    def _find(self, name: str) -> NDArray[Any] | core.Checkpoint:
        """The view of a tensor that is stored in one piece, or else the checkpoint to ask."""
        if name not in self:
            raise MissingTensorError(f"there is no tensor {name!r} in {', '.join(self._files)}")
        part = None if name in self._tensors else core.parse_part(name)
        source = self._tensors[part[0] if part else name]
        if isinstance(source, str):
            raise FileError(source)
        if isinstance(source, core.Checkpoint):
            return source
        if part is None:
            return from_native(source)
        _, dim, start, stop = part
        if dim >= source.ndim or stop > source.shape[dim]:
            raise FileError(f"{name!r} is no part of the shape {list(source.shape)}")
        return from_native(source[*[slice(None)] * dim, start:stop])


def _files_at(path: Path) -> list[str]:
    if not path.is_dir() or core.Checkpoint.is_at(str(path)):
        return [str(path)]
    files = sorted(path.glob("*.safetensors.index.json")) or sorted(path.glob("*.safetensors"))
    if not files:
        raise FileError(f"{path}: the folder holds no safetensors file or index")
    return list(map(native_path, files))
