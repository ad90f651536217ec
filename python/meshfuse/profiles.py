"""Where the time of a run went, for each stage of a pipeline and each device."""

from __future__ import annotations

import os
from dataclasses import dataclass

from .native import core, native_path


@dataclass(frozen=True)
class _Shares:
    """Five times in seconds, which add up to the step, and the peak memory of the report."""

    forward: float
    backward: float
    communication: float
    """Moving data, as far as no kernel hides it."""
    other: float
    """All other kernels, such as the prologue's and the optimiser's."""
    idle: float
    """Blocked by other devices, or finished before them."""
    peak_bytes: int


@dataclass(frozen=True)
class StageProfile(_Shares):
    """The mean times of a stage's devices, and the most memory of any.

    The tasks of another stage on the same devices count as `other`.
    """

    stage: int
    devices: tuple[int, ...]


@dataclass(frozen=True)
class DeviceProfile(_Shares):
    """The times and the memory of one device, with all of its stages together."""

    device: int
    stages: tuple[int, ...]


class Profile:
    """The sums of a run's trace, from `Executable.profile`. It prints as a table.

    `bubble_fraction` is the part of all devices' time that was idle. A program that is no pipeline
    is one stage.
    """

    def __init__(self, handle: core.Profile) -> None:
        self._handle = handle
        self.step_seconds = handle.step_seconds
        self.bubble_fraction = handle.bubble_fraction
        self.stages = tuple(
            StageProfile(*seconds, peak, stage, tuple(devices))
            for seconds, peak, stage, devices in handle.stages()
        )
        self.devices = tuple(
            DeviceProfile(*seconds, peak, device, tuple(stages))
            for seconds, peak, device, stages in handle.devices()
        )

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the run of all devices as a Chrome trace, which Perfetto opens."""
        self._handle.save_trace(native_path(path))

    def __repr__(self) -> str:
        return self._handle.table()
