"""What clusters, software profiles and plans share: each is a JSON file, or that file as a dict."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from ..errors import ArgumentError
from ..native import core, native_path

DocumentLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_Handle = TypeVar("_Handle", core.Cluster, core.Software, core.Plan, core.Placement)


def to_json(what: str, value: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(dict(value), allow_nan=False, indent=1).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ArgumentError(f"{what} holds what JSON cannot: {error}") from error


class Document(Generic[_Handle]):
    """An immutable value, which is checked when it is made."""

    _native: ClassVar[Any]

    def __init__(self, source: DocumentLike | Self) -> None:
        what = f"the {type(self).__name__.lower()}"
        self._handle: _Handle
        if isinstance(source, type(self)):
            self._handle = source._handle
        elif isinstance(source, Mapping):
            self._handle = self._native.parse(to_json(what, source), what)
        elif isinstance(source, str | os.PathLike):
            self._handle = self._native.load(native_path(source))
        else:
            raise ArgumentError(f"{what} must be a name, a path or a dict, not {source!r}")

    @classmethod
    def _wrap(cls, handle: _Handle) -> Self:
        document = cls.__new__(cls)
        document._handle = handle
        return document

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file that `save` or meshfuse-plan wrote."""
        return cls(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON file that meshfuse-plan reads."""
        core.write_file(native_path(path), self._handle.to_json())

    def to_dict(self) -> dict[str, Any]:
        """A copy of what `save` writes. The constructor takes it back."""
        contents: dict[str, Any] = json.loads(self._handle.to_json())
        return contents

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._handle.to_json() == other._handle.to_json()

    def __hash__(self) -> int:
        return hash(self._handle.to_json())

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (self.to_dict(),)
