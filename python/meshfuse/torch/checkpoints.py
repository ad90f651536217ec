"""Finds a module's tensors in safetensors files, whose names may differ from its own."""

from __future__ import annotations

import collections
import os
from collections.abc import Collection, Iterator
from typing import TypeAlias

import numpy as np
import torch

from ..checkpoint import Checkpoint
from ..errors import FileError
from . import huggingface
from .names import group_tied, named_tensors

CheckpointLike: TypeAlias = Checkpoint | str | os.PathLike[str]


def _cuts(name: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a name in two after a dot."""
    for index in range(len(name)):
        if name[index] == ".":
            yield name[: index + 1], name[index + 1 :]


def _match_names(names: Collection[str], keys: Collection[str]) -> dict[str, str]:
    """The key of each name: itself, or itself with the one prefix that fits most names best."""
    by_prefix: dict[tuple[str, str], dict[str, str]] = collections.defaultdict(dict)
    exact = {name: name for name in names if name in keys}
    for name in names:
        for prefix, rest in _cuts(name):
            if rest in keys:
                by_prefix[prefix, ""][name] = rest
    for key in keys:
        for prefix, rest in _cuts(key):
            if rest in names:
                by_prefix["", prefix][rest] = key
    best, second, *_ = sorted([exact, {}, *by_prefix.values()], key=len, reverse=True)
    return best | exact if len(best) > len(second) else exact


def read_checkpoint(module: torch.nn.Module, source: CheckpointLike) -> dict[str, np.ndarray]:
    """A view of the file for each tensor of the module's `state_dict` that `source` holds."""
    checkpoint = source if isinstance(source, Checkpoint) else Checkpoint(source)
    names = module.state_dict(keep_vars=True).keys()
    keys = huggingface.rename_keys(module, checkpoint.keys())
    matches = _match_names(names, keys)
    if not matches:
        raise FileError(
            f"the checkpoint has none of the module's tensors: its names are like "
            f"{list(checkpoint)[:3]}, and the module's like {list(names)[:3]}"
        )
    views = {}
    for aliases, _ in group_tied(named_tensors(module)):
        key = next((matches[name] for name in aliases if name in matches), None)
        if key is not None:
            views[aliases[0]] = checkpoint[keys[key]]
    return views
