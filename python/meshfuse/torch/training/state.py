"""What lasts from step to step: the module's tensors, their gradients and the optimiser's state.

There is one copy of each on the devices, laid out for the program that ran last. Until a program
needs it, a tensor lies at its source: the loaded checkpoint or the module. Otherwise it is zero.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from ...array import Array, distribute, zeros
from ...checkpoint import Checkpoint
from ...errors import FileError
from ...executable import TensorInfo
from ...mesh import Mesh
from ...platform import Platform
from ..convert import for_devices, from_numpy, to_torch
from ..storage import WHOLE, Part
from ..tensors import ModuleTensors

STEP_COUNT = "optimizer.step"
_MASTER, _GRADIENT = ".master", ".grad"


class Key(NamedTuple):
    """A tensor of the module, or with a `role` such as ".exp_avg", one that goes with it."""

    name: str
    role: str = ""

    @property
    def saved_name(self) -> str:
        """A checkpoint holds a parameter once: as its master, if it has one."""
        return self.name if self.role == _MASTER else self.name + self.role


class State:
    def __init__(self, tensors: ModuleTensors, platform: Platform) -> None:
        self.tensors = tensors
        self.version = object()
        """Changes whenever an Array that a program may have bound is replaced."""
        self._platform = platform
        self._arrays: dict[Key, dict[Part, Array]] = {}
        self._updated: dict[Key, None] = {}
        """What some program changes, in an order that all processes share."""
        self._checkpoint: Checkpoint | None = None
        self._gradients_are_saved = False

    def parse(self, argument: str) -> tuple[Key, Part]:
        """What an argument such as "w[:,0:768].exp_avg" stands for."""
        name, part = Part.parse(argument)
        if name in self.tensors.by_name or name == STEP_COUNT:
            return Key(name), part
        piece, _, role = argument.rpartition(".")
        name, part = Part.parse(piece)
        return Key(name, f".{role}"), part

    def acquire(self, arguments: Iterable[TensorInfo]) -> dict[str, Array]:
        """The Array for each argument. A tensor that lies otherwise is moved."""
        wanted: dict[Key, dict[Part, TensorInfo]] = collections.defaultdict(dict)
        for argument in arguments:
            key, part = self.parse(argument.name)
            wanted[key][part] = argument
            if argument.role == "state":
                self._updated[key] = None
        for key, parts in wanted.items():
            self._arrays[key] = self._lay_out(key, parts)
        return {
            argument.name: self._arrays[key][part]
            for key, parts in wanted.items()
            for part, argument in parts.items()
        }

    def _lay_out(self, key: Key, parts: dict[Part, TensorInfo]) -> dict[Part, Array]:
        present = self._arrays.get(key)
        if present is None:
            return self._from_source(key, parts)
        if present.keys() != parts.keys():
            self.version = object()
            return self._distribute(self._assemble(key), parts)
        for part, argument in parts.items():
            if present[part].sharding != argument.sharding:
                self.version, present[part] = object(), present[part].reshard(argument.sharding)
        return present

    def _from_source(self, key: Key, parts: dict[Part, TensorInfo]) -> dict[Part, Array]:
        platform = self._platform
        if checkpoint := self._checkpoint_with(key):
            return {
                part: checkpoint.distribute(
                    key.saved_name + part.suffix(), x.sharding, platform, x.dtype
                )
                for part, x in parts.items()
            }
        if key.saved_name in self.tensors.by_name:
            return self._distribute(self.tensors.by_name[key.name].read(), parts)
        return {part: zeros(x.shape, x.dtype, x.sharding, platform) for part, x in parts.items()}

    def _checkpoint_with(self, key: Key) -> Checkpoint | None:
        if self._checkpoint is None or (key.role == _GRADIENT and not self._gradients_are_saved):
            return None
        return self._checkpoint if key.saved_name in self._checkpoint else None

    def _distribute(self, whole: torch.Tensor, parts: dict[Part, TensorInfo]) -> dict[Part, Array]:
        return {
            part: distribute(
                for_devices(whole[part.slices()].to(getattr(torch, x.dtype.name))),
                x.sharding,
                self._platform,
            )
            for part, x in parts.items()
        }

    def _assemble(self, key: Key) -> torch.Tensor:
        parts = sorted(self._arrays[key].items())
        pieces: list[torch.Tensor] = [to_torch(array) for _, array in parts]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, parts[0][0].dim)

    def _read(self, key: Key) -> torch.Tensor:
        """A whole copy, from wherever the tensor is, and of its master if it has one."""
        for each in (key if key.role else Key(key.name, _MASTER), key):
            if each in self._arrays:
                return self._assemble(each)
        if checkpoint := self._checkpoint_with(key):
            return from_numpy(checkpoint[key.saved_name].copy())
        return self.tensors.by_name[key.name].read()

    def state_dict(self) -> dict[str, torch.Tensor]:
        by_name = self.tensors.by_name
        return self.tensors.read(lambda name: self._read(Key(name)).to(by_name[name].dtype))

    def gradients(self, names: Iterable[str]) -> dict[str, torch.Tensor]:
        return {name: self._read(Key(name, _GRADIENT)) for name in names}

    def zero_gradients(self) -> None:
        self._gradients_are_saved = False
        for key, parts in self._arrays.items():
            for array in parts.values() if key.role == _GRADIENT else ():
                array.assign(0)

    def to_save(self, gradients: Sequence[str]) -> dict[str, Array]:
        """A checkpoint's Arrays, with the gradients of the parameters `gradients`."""
        arrays: dict[str, Array] = {}
        for key in self._saved_keys(self._updated, gradients):
            master = None if key.role else self._arrays.get(Key(key.name, _MASTER))
            parts = master or self._arrays.get(key) or {WHOLE: self._on_one_device(key)}
            arrays |= {key.saved_name + part.suffix(): array for part, array in parts.items()}
        return arrays

    def _saved_keys(self, updated: Iterable[Key], gradients: Sequence[str]) -> list[Key]:
        keys = [key for key in updated if key.role not in (_GRADIENT, _MASTER)]
        keys += [Key(name) for name in self.tensors.first_names().values()]
        keys += [Key(name, _GRADIENT) for name in gradients]
        return list(dict.fromkeys(keys))

    def _on_one_device(self, key: Key) -> Array:
        tensor, other = self._read(key), next(iter(next(iter(self._arrays.values())).values()))
        mesh = Mesh({}, other.sharding.mesh.devices[:1])
        return distribute(tensor, mesh.replicated(tensor.dim()), self._platform)

    def load(
        self, checkpoint: Checkpoint, needed: Sequence[TensorInfo], gradients: Sequence[str]
    ) -> None:
        """Makes `checkpoint` the source of all, or changes nothing if it does not fit."""
        updated = [self.parse(x.name)[0] for x in needed if x.role == "state"]
        for key in self._saved_keys(updated, gradients):
            shape = () if key.name == STEP_COUNT else self.tensors.by_name[key.name].shape
            if key.saved_name not in checkpoint:
                raise FileError(f"the checkpoint lacks '{key.saved_name}'")
            if (found := checkpoint.shape(key.saved_name)) != shape:
                raise FileError(
                    f"'{key.saved_name}' has the shape {shape}, but {found} in the checkpoint"
                )
        before = self._checkpoint, self._gradients_are_saved, self._arrays
        self._checkpoint, self._gradients_are_saved = checkpoint, bool(gradients)
        self._arrays, self.version = {}, object()
        try:
            self.acquire(needed)
        except BaseException:  # Damage shows only when the elements are read.
            self._checkpoint, self._gradients_are_saved, self._arrays = before
            raise
