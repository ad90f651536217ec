"""The devices that arrays live on and executables run on."""

from collections.abc import Sequence
from typing import TypeAlias


class Platform:
    """The devices of one target, "cpu" or "cuda". Logical device `i` is on `gpus[i % len(gpus)]`."""

    def __init__(
        self,
        target: str,
        *,
        gpus: Sequence[int] = (),
        threads_per_device: int = 0,
        timeout: float = 300.0,
    ) -> None:
        self.target = target


Target: TypeAlias = str | Platform
"""A platform, or "cpu" or "cuda" for the process's default platform of that target."""
