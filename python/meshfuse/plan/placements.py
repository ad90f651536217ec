"""Devices and layouts for a graph of calls to several models. See docs/placement.md."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from ..checks import check_integer
from ..errors import ArgumentError, DoesNotFitError
from ..mesh import Mesh
from ..native import core, native_path
from ..sources import ProgramLike
from .arguments import MOST, Seconds, Size, list_devices, to_limit, to_seconds, to_seed
from .clusters import Cluster, ClusterLike, Software, SoftwareLike
from .documents import Document
from .gpt import Gpt
from .models import read_model
from .plans import Plan, PlanLike
from .progress import Watcher, to_watcher


@dataclasses.dataclass(frozen=True)
class Call:
    """`repeat` runs of a program. The calls of one `model` share its weights by name.

    `inputs` gives for an argument the earlier call and the result that it comes from. With None
    for the result, the argument is derived from that call's first result, row by row. `devices`
    and `plan` pin the call; with both, the plan is moved to the devices.
    """

    name: str
    model: str
    program: ProgramLike
    _: dataclasses.KW_ONLY
    repeat: int = 1
    after: Sequence[str] = ()
    inputs: Mapping[str, tuple[str, str | None]] = dataclasses.field(default_factory=dict)
    devices: int | Mesh | Iterable[int] | None = None
    plan: PlanLike | None = None

    def _native(self) -> core.ModelCall:
        what = f"call {self.name!r}"
        if not isinstance(self.inputs, Mapping) or not all(
            isinstance(source, tuple | list) and len(source) == 2 for source in self.inputs.values()
        ):
            raise ArgumentError(f"{what}: inputs are {{argument: (call, result)}}")
        if not isinstance(self.after, tuple | list):
            raise ArgumentError(f"{what}: after is a list of calls' names, not {self.after!r}")
        inputs = [(name, call, result or "") for name, (call, result) in self.inputs.items()]
        for name in (self.name, self.model, *self.after, *(x for each in inputs for x in each)):
            if not isinstance(name, str):
                raise ArgumentError(f"{what}: names must be text, not {name!r}")
        return core.ModelCall(
            self.name,
            self.model,
            self.program._native() if isinstance(self.program, Gpt) else read_model(self.program),
            check_integer(f"{what}: repeat", self.repeat, 1, MOST),
            self.after,
            inputs,
            list_devices(self.devices),
            None if self.plan is None else Plan(self.plan)._handle,
        )


CallsLike: TypeAlias = Sequence[Call] | str | os.PathLike[str]
"""Calls in an order in which they could run, or the path of their file."""


def read_calls(calls: CallsLike) -> list[core.ModelCall]:
    if isinstance(calls, str | os.PathLike):
        return core.load_calls(native_path(calls))
    listed: Sequence[Call] = calls
    if not isinstance(listed, Sequence) or not all(isinstance(call, Call) for call in listed):
        raise ArgumentError(f"expected a list of mf.plan.Call or a path, not {calls!r}")
    native = [call._native() for call in listed]
    core.verify_calls(native)
    return native


class PlacedCall(NamedTuple):
    devices: tuple[int, ...]
    plan: Plan | None
    """None for a program that declares its own meshes."""


class PlacedStep(NamedTuple):
    """A call with all its repeats, or a move of `bytes` from the layouts of `source` to its own."""

    kind: Literal["call", "weights", "data"]
    call: str
    source: str | None
    devices: tuple[int, ...]
    after: tuple[int, ...]
    """The positions of the steps whose results it needs."""
    start: float
    end: float
    bytes: int


def _read_devices(stored: str | list[int]) -> tuple[int, ...]:
    if isinstance(stored, list):
        return tuple(stored)
    first, last = map(int, stored.split("-"))
    return tuple(range(first, last + 1))


class Placement(Document[core.Placement]):
    """Each call's devices and plan, and their simulated timeline, from a file's path or a dict."""

    _native = core.Placement

    @functools.cached_property
    def calls(self) -> Mapping[str, PlacedCall]:
        calls = {
            call["name"]: PlacedCall(
                _read_devices(call["devices"]), Plan(call["plan"]) if "plan" in call else None
            )
            for call in self._stored["calls"]
        }
        return types.MappingProxyType(calls)

    @functools.cached_property
    def timeline(self) -> tuple[PlacedStep, ...]:
        """Each device runs its steps in this order."""
        return tuple(
            PlacedStep(
                step["kind"],
                step["call"],
                step.get("from"),
                _read_devices(step["devices"]),
                tuple(step["after"]),
                step["start"],
                step["end"],
                step.get("bytes", 0),
            )
            for step in self._stored["timeline"]
        )

    @property
    def seconds(self) -> float:
        """One simulated iteration."""
        return float(self._stored["seconds"])

    @property
    def peak_bytes(self) -> int:
        """The most that any device needs."""
        return int(self._stored["peak_bytes"])

    @functools.cached_property
    def _stored(self) -> dict[str, Any]:
        return self.to_dict()

    def __repr__(self) -> str:
        return self._handle.to_text()


class PlaceProgress(NamedTuple):
    layouts: int
    tried: int
    elapsed_seconds: float
    best_seconds: float | None
    """Of the fastest placement that fits, once there is one."""

    def __str__(self) -> str:
        line = f"place: {self.layouts} layouts and {self.tried} placements"
        line += f" in {self.elapsed_seconds:.0f} s"
        if self.best_seconds is None:
            return line
        return f"{line}, best {self.best_seconds * 1e3:.4g} ms (simulated)"


class PlaceResult:
    """`placements` has the best ones, the fastest first. It prints as meshfuse-plan's tables."""

    def __init__(self, handle: core.PlaceResult) -> None:
        self._handle = handle
        self.placements = tuple(map(Placement._wrap, handle.placements()))

    @property
    def best(self) -> Placement:
        return self.placements[0]

    def to_dict(self) -> dict[str, Any]:
        """What `meshfuse-plan place --json` prints."""
        report: dict[str, Any] = json.loads(self._handle.to_json())
        return report

    def __repr__(self) -> str:
        return self._handle.to_text()


def place(
    calls: CallsLike,
    cluster: ClusterLike,
    *,
    devices: int | None = None,
    memory_limit: Size | None = None,
    top: int = 3,
    seed: int = 0,
    budget: Seconds = 50,
    software: SoftwareLike = "meshfuse",
    threads: int = 0,
    progress: Watcher[PlaceProgress] | bool | None = None,
) -> PlaceResult:
    """The `top` placements with the least simulated time, or a DoesNotFitError.

    Calls that are not pinned go on the cluster's first `devices`. The rest is as for `search`.
    """
    watch = to_watcher(progress)
    handle = core.place(
        read_calls(calls),
        Cluster(cluster)._handle,
        Software(software)._handle,
        0 if devices is None else check_integer("devices", devices, 1, MOST),
        to_limit(memory_limit),
        check_integer("top", top, 1, MOST),
        to_seed(seed),
        to_seconds("budget", budget),
        check_integer("threads", threads, 0, MOST),
        lambda *figures: watch(PlaceProgress(*figures)) is not False,
    )
    if refusal := handle.refusal():
        raise DoesNotFitError(*refusal)
    return PlaceResult(handle)
