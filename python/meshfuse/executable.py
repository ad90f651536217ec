"""Compiled programs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from .array import Array, TensorLike
from .mesh import Sharding
from .platform import Platform, Target


@dataclass(frozen=True)
class TensorInfo:
    """An argument or a result of `@main`. `name` is its `mf.name`, and may be empty."""

    name: str
    role: Literal["input", "weight", "state", "output"]
    shape: tuple[int, ...]
    dtype: np.dtype
    sharding: Sharding
    location: str


class Executable:
    """A compiled program. It takes hold of its devices at the first `bind` or call."""

    arguments: tuple[TensorInfo, ...]
    results: tuple[TensorInfo, ...]
    platform: Platform
    report: dict[str, Any]
    """What `meshfuse-compile --report=json` prints."""
    bound: dict[str | int, Array]
    """The bound weights and state, by name or else by position. `b.bind(a.bound)` shares them."""

    def bind(
        self, /, *in_order: TensorLike | Mapping[str | int, TensorLike], **by_name: TensorLike
    ) -> Executable:
        """Gives weights and state their values, which calls then leave out. Returns `self`.

        `bind(w0, w1)` gives all weights in order. `bind(w=...)` or `bind({"a.b": ..., 3: ...})`
        gives weights or state by name or by position in `@main`, and keeps the others.
        """
        raise NotImplementedError

    def __call__(self, *arguments: TensorLike) -> Any:
        """Runs on the arguments that are not bound, and gives one Array or a tuple of them.

        An Array must have the argument's sharding; anything else is distributed. State is
        overwritten in place, and its result is the Array that held it.
        """
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .mfx file, without the weights."""
        raise NotImplementedError


class HasText(Protocol):
    """Anything that prints itself as IR, as a Builder does."""

    def text(self) -> str: ...


def compile(
    program: str | os.PathLike[str] | HasText,
    target: Target = "cpu",
    *,
    arch: str | None = None,
    reduce_in_half: bool = False,
    forbid_gathers: bool = False,
    dump_kernels: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> Executable:
    """Compiles IR text, the file at a path, or anything with `.text()`."""
    raise NotImplementedError


def load(path: str | os.PathLike[str], target: Target | None = None) -> Executable:
    """Reads an .mfx file."""
    raise NotImplementedError
