"""Checks the arguments that the planner's functions share, and converts them for it."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ..checks import check_integer
from ..errors import ArgumentError
from ..mesh import Mesh
from ..native import core

Size: TypeAlias = int | float | str
"""Bytes, or text such as "80GB" or "1.5 GiB"."""
Seconds: TypeAlias = float | str
"""Seconds, or text such as "2 min"."""

MOST = (1 << 31) - 1
"""No count of the planner's is larger."""


def _as_text(what: str, value: Size | Seconds) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
        raise ArgumentError(f"{what} must be a number, or text with a unit, not {value!r}")
    return str(value)


def to_bytes(what: str, size: Size) -> int:
    return core.parse_size(what, _as_text(what, size))


def to_seconds(what: str, time: Seconds) -> float:
    return core.parse_seconds(what, _as_text(what, time))


def to_limit(limit: Size | None) -> int:
    """A memory limit as the planner takes it, which is 0 for none."""
    if limit is None:
        return 0
    if not (count := to_bytes("memory_limit", limit)):
        raise ArgumentError("memory_limit must be positive; None means no limit")
    return count


def to_seed(seed: int) -> int:
    return check_integer("seed", seed, 0, (1 << 64) - 1)


def list_devices(devices: int | Mesh | Iterable[int] | None) -> Sequence[int]:
    if devices is None:
        return ()
    if isinstance(devices, Mesh):
        return devices.devices
    if isinstance(devices, Iterable) and not isinstance(devices, str):
        listed = list(devices)
        return Mesh({"devices": len(listed)}, listed).devices
    return Mesh({"devices": devices}).devices
