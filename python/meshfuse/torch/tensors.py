"""All the parameters and buffers of a module, as they are stored for its programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping

import torch

from ..errors import ArgumentError
from ..mesh import Sharding
from . import huggingface
from .checkpoints import CheckpointLike, read_checkpoint
from .convert import AnyTensor, is_tensor
from .names import group_tied, identity, named_tensors, suggest
from .storage import Stored


def _list_some(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(f"'{name}'" for name in names[:5]) + more


class ModuleTensors:
    """A `Stored` for each name. Tied names have the same one."""

    def __init__(
        self,
        module: torch.nn.Module,
        shardings: Mapping[str, Sharding],
        checkpoint: CheckpointLike | None = None,
        share: ModuleTensors | None = None,
    ) -> None:
        self.by_name: dict[str, Stored] = {}
        self._module = module
        # The tensors stay alive here, so that no other takes their identity.
        self._tensors = named_tensors(module)
        self._saved = module.state_dict(keep_vars=True).keys() & self._tensors.keys()
        shared = share._by_identity() if share else {}
        computed = huggingface.compute_buffers(module)
        for names, tensor in group_tied(self._tensors):
            sharding = shardings.get(names[0])
            stored = shared.get(identity(tensor))
            if stored is None:
                stored = Stored(tensor, sharding)
                value = computed.get(names[0], tensor)
                if not value.is_meta and (checkpoint is None or self._saved.isdisjoint(names)):
                    stored.write(value)
            elif sharding not in (None, stored.wanted):
                raise ArgumentError(
                    f"'{names[0]}' is shared, so its sharding stays {stored.wanted or 'as chosen'}"
                )
            self.by_name.update(dict.fromkeys(names, stored))
        if share and shared.keys().isdisjoint(self._by_identity()):
            raise ArgumentError("there is nothing to share: the modules have no tensor in common")
        if checkpoint is not None:
            self.load(checkpoint)

    def _by_identity(self) -> dict[Hashable, Stored]:
        return {identity(tensor): self.by_name[name] for name, tensor in self._tensors.items()}

    def require(self, names: Iterable[str]) -> None:
        """Says which of the tensors that a program needs have no values, and what to do."""
        missing = [name for name in names if not self.by_name[name].has_value]
        if saved := [name for name in missing if name in self._saved]:
            raise ArgumentError(
                f"there are no values for {_list_some(saved)}: they must be in the checkpoint if "
                "one is given, and a module on the meta device needs one"
            )
        if missing:
            raise ArgumentError(
                f"there are no values for {_list_some(missing)}: no checkpoint holds buffers that "
                "are not persistent, so make them on the CPU, not on the meta device"
            )

    def load(self, checkpoint: CheckpointLike) -> None:
        """Takes all saved tensors from `checkpoint`, which may lack only those not yet in use."""
        views = read_checkpoint(self._module, checkpoint)
        found = {self.by_name[name] for name in views}
        if missing := [
            name
            for name, stored in self.by_name.items()
            if name in self._saved and stored.is_placed and stored not in found
        ]:
            raise ArgumentError(f"the checkpoint lacks {_list_some(missing)}")
        self.write(views)

    def write(self, values: Mapping[str, AnyTensor]) -> None:
        """Replaces the named tensors: all of them, or none if one does not fit."""
        for name, value in values.items():
            if name not in self.by_name:
                raise ArgumentError(
                    f"there is no parameter or buffer '{name}'; {suggest(name, self.by_name)}"
                )
            if not is_tensor(value) or getattr(value, "is_meta", False):
                raise ArgumentError(f"the new value of '{name}' is not a tensor with values")
            self.by_name[name].check(name, value)
        for name, value in values.items():
            self.by_name[name].write(value)

    def first_names(self) -> dict[str, str]:
        """For each key of the module's `state_dict` that has values, its name in programs."""
        first: dict[Stored, str] = {}
        for name, stored in self.by_name.items():
            first.setdefault(stored, name)
        saved = (name for name in self._tensors if name in self._saved)
        return {name: first[self.by_name[name]] for name in saved if self.by_name[name].has_value}

    def read(self, fetch: Callable[[str], torch.Tensor] | None = None) -> dict[str, torch.Tensor]:
        """The module's `state_dict`, with the values that programs use, or that `fetch` gives."""
        names = self.first_names()
        # Under mpirun each read is a collective, so all processes must take the same order.
        copies = {
            name: fetch(name) if fetch else self.by_name[name].read()
            for name in dict.fromkeys(names.values())
        }
        return {alias: copies[name] for alias, name in names.items()}
