"""The names of a module's tensors, and the patterns that give them shardings."""

from __future__ import annotations

import difflib
import fnmatch
import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from ..errors import ShardingError
from ..mesh import Sharding
from .calls import join_path


def identity(tensor: torch.Tensor) -> Hashable:
    """Equal for tensors that are tied, as long as they live."""
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def group_tied(tensors: Mapping[str, torch.Tensor]) -> list[tuple[list[str], torch.Tensor]]:
    """Each distinct tensor, with all its names."""
    groups: dict[Hashable, tuple[list[str], torch.Tensor]] = {}
    for name, tensor in tensors.items():
        groups.setdefault(identity(tensor), ([], tensor))[0].append(name)
    return list(groups.values())


def find_owner(function: Callable[..., Any]) -> torch.nn.Module:
    """The module that holds the tensors of a module, of a method, or of a plain function.

    For the last, it holds the modules and tensors that the function names, under those names.
    """
    if isinstance(function, functools.partial):
        return find_owner(function.func)
    for candidate in (function, getattr(function, "__self__", None)):
        if isinstance(candidate, torch.nn.Module):
            return candidate
    owner = torch.nn.Module()
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        for path, leaf in pytree.tree_leaves_with_path(
            {**variables.globals, **variables.nonlocals}
        ):
            if isinstance(leaf, torch.nn.Module):
                owner._modules[join_path(path).replace(".", "_")] = leaf
            elif isinstance(leaf, torch.Tensor):
                vars(owner)[join_path(path)] = leaf
    return owner


class Slot(NamedTuple):
    """A module's place for a parameter, a buffer or a plain tensor, and what it held."""

    name: str
    table: dict[str, Any]
    key: str
    value: Any
    is_plain: bool

    def restore(self) -> Any:
        """Puts the value back, and gives what had taken its place."""
        new, self.table[self.key] = self.table.get(self.key), self.value
        return new


def find_slots(module: torch.nn.Module) -> Iterator[Slot]:
    for prefix, part in module.named_modules(remove_duplicate=False):
        for table in (part._parameters, part._buffers, vars(part)):
            is_plain = table is vars(part)
            for key, value in table.items():
                if not is_plain or isinstance(value, torch.Tensor):
                    yield Slot(f"{prefix}.{key}" if prefix else key, table, key, value, is_plain)


def named_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Parameters, buffers and plain attributes, under every name that they have."""
    return {slot.name: slot.value for slot in find_slots(module) if slot.value is not None}


def suggest(name: str, names: Iterable[str]) -> str:
    """The end of a message about a name that is not among `names`."""
    nearest = difflib.get_close_matches(name, list(names), n=3, cutoff=0)
    return f"the nearest names are {', '.join(nearest)}" if nearest else "there are none"


def match_patterns(
    patterns: Mapping[str, Sharding] | None,
    tensors: Mapping[str, torch.Tensor],
    kind: str = "parameter or buffer",
) -> dict[str, Sharding]:
    """The sharding that shell-style `patterns` give each name, or a name that is tied to it."""
    if patterns is None:
        return {}
    if not isinstance(patterns, Mapping):
        raise ShardingError(f"expected a dict of patterns and Shardings, not {patterns!r}")
    matches: dict[Hashable, tuple[str, str]] = {}
    for pattern, sharding in patterns.items():
        if not isinstance(pattern, str) or not isinstance(sharding, Sharding):
            raise ShardingError(f"expected a pattern and a Sharding, not {pattern!r}: {sharding!r}")
        names = [name for name in tensors if fnmatch.fnmatchcase(name, pattern)]
        if not names:
            raise ShardingError(
                f"the pattern '{pattern}' matches no {kind}; {suggest(pattern, tensors)}"
            )
        for name in names:
            if sharding.rank != tensors[name].dim():
                raise ShardingError(
                    f"the pattern '{pattern}' gives {sharding.rank} dimensions, but '{name}' has "
                    f"the shape {tuple(tensors[name].shape)}"
                )
            earlier, alias = matches.setdefault(identity(tensors[name]), (pattern, name))
            if patterns[earlier] != sharding:
                tied = "" if alias == name else f", which is tied to '{alias}'"
                raise ShardingError(
                    f"the patterns '{earlier}' and '{pattern}' disagree about '{name}'{tied}: "
                    f"{patterns[earlier]} and {sharding}"
                )
    found = {name: matches.get(identity(tensor)) for name, tensor in tensors.items()}
    return {name: patterns[match[0]] for name, match in found.items() if match}
