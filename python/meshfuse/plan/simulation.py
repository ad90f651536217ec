"""Predicts a step's time and memory, without compiling kernels or reading weights."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from ..errors import ArgumentError
from ..native import core, native_path
from ..sources import ProgramLike
from .clusters import Cluster, ClusterLike, Software, SoftwareLike
from .models import describe_model, read_model
from .plans import Plan, PlanLike


class Subject(NamedTuple):
    """What was simulated, as reports name it."""

    model: str
    plan: str
    cluster: str
    software: str


class Simulation:
    """One simulated step. It prints as meshfuse-plan's tables.

    `peak_bytes` is the most that any device needs, and `fits` says whether each has what it needs.
    """

    def __init__(self, handle: core.Simulation, subject: Subject, has_trace: bool = False) -> None:
        self._handle, self._subject, self._has_trace = handle, subject, has_trace
        self.step_seconds = handle.step_seconds
        self.bubble_fraction = handle.bubble_fraction
        self.peak_bytes = handle.peak_bytes
        self.fits = handle.fits

    def to_dict(self) -> dict[str, Any]:
        """What `meshfuse-plan simulate --json` prints, with every stage and group of devices."""
        report: dict[str, Any] = json.loads(self._handle.as_json(self._subject))
        return report

    def device(self, device: int) -> dict[str, Any]:
        """The group of `to_dict()` that has `device`: its times, "peak_bytes", "flops"..."""
        groups: list[dict[str, Any]] = self.to_dict()["groups"]
        for group in groups:
            if device in group["devices"]:
                return group
        raise ArgumentError(f"device {device!r} takes no part in this simulation")

    def html(self) -> str:
        """One self-contained page, with the timeline, memory and utilisation."""
        return self._handle.as_html(self._subject)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        core.write_file(native_path(path), self.html())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, with the first device of each group."""
        if not self._has_trace:
            raise ArgumentError("this simulation kept no trace: call simulate with trace=True")
        core.write_file(native_path(path), self._handle.as_trace())

    def __repr__(self) -> str:
        return self._handle.as_text(self._subject)


def simulate(
    model: ProgramLike,
    cluster: ClusterLike,
    plan: PlanLike | None = None,
    *,
    software: SoftwareLike = "meshfuse",
    trace: bool = False,
    shortcuts: bool = True,
) -> Simulation:
    """Simulates one step of `model` under `plan`, or as its own shardings say.

    `model` is what `mf.compile` takes, a `Gpt`, or an `mf.torch.Model`. `trace` keeps every step,
    for `save_trace`. Without `shortcuts`, every device and every repeated task is replayed.
    """
    cluster, software = Cluster(cluster), Software(software)
    plan = None if plan is None else Plan(plan)
    handle = core.simulate(
        read_model(model),
        plan._handle if plan else None,
        cluster._handle,
        software._handle,
        bool(shortcuts),
        bool(trace),
    )
    layout = plan.describe() if plan else "the program's own"
    subject = Subject(describe_model(model), layout, cluster.name, software.name)
    return Simulation(handle, subject, trace)
