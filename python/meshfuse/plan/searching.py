"""Finds the fastest plans that fit in memory. See docs/search.md."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..checks import check_integer
from ..errors import ArgumentError, DoesNotFitError
from ..mesh import Mesh
from ..native import core
from ..sources import ProgramLike
from .arguments import MOST, Seconds, Size, list_devices, to_limit, to_seconds, to_seed
from .clusters import Cluster, ClusterLike, Software, SoftwareLike
from .models import describe_model, read_model
from .plans import Plan, ShardingPatterns, list_patterns
from .progress import Watcher, to_watcher
from .simulation import Simulation, Subject


class SearchProgress(NamedTuple):
    tried: int
    elapsed_seconds: float
    best_step_seconds: float | None
    """Of the fastest plan that fits, once there is one."""
    best_plan: str

    def __str__(self) -> str:
        line = f"search: {self.tried} plans in {self.elapsed_seconds:.0f} s"
        if self.best_step_seconds is None:
            return f"{line}, none fits yet"
        return f"{line}, best {self.best_step_seconds * 1e3:.4g} ms (simulated): {self.best_plan}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pins:
    """What every plan must say, beside what the program says. None leaves it to the search.

    `mesh` has the axes of each stage's mesh, and `stages` is their number. In `shardings`, the
    first pattern that matches counts; without `mesh`, its axes are "dp" and "tp".
    """

    mesh: Mapping[str, int] | None = None
    stages: int | None = None
    microbatches: int | None = None
    schedule: str | None = None
    recompute: Sequence[int] | None = None
    recompute_calls: bool | None = None
    zero: int | None = None
    shardings: ShardingPatterns | None = None

    def _native(self) -> core.SearchPins:
        def count(name: str, value: int | None, least: int) -> int | None:
            return None if value is None else check_integer(f"the pin {name}", value, least, MOST)

        if not isinstance(self.recompute, Sequence | None):
            raise ArgumentError(f"the pin recompute is a list of stages, not {self.recompute!r}")
        stages = [check_integer("a stage to recompute", x, 0, MOST) for x in self.recompute or ()]
        return core.SearchPins(
            None if self.mesh is None else list(Mesh(self.mesh).axes.items()),
            count("stages", self.stages, 1),
            count("microbatches", self.microbatches, 1),
            None if self.schedule is None else str(self.schedule),
            None if self.recompute is None else stages,
            None if self.recompute_calls is None else bool(self.recompute_calls),
            count("zero", self.zero, 0),
            list_patterns(self.shardings or {}),
        )


class RankedPlan(NamedTuple):
    plan: Plan
    simulation: Simulation
    """Without a timeline. `simulate` gives that."""


class SearchResult:
    """`plans` has the best ones, the fastest first. It prints as meshfuse-plan's table."""

    def __init__(self, handle: core.SearchResult, subject: Subject) -> None:
        self._handle, self._subject = handle, subject
        self.plans = tuple(_rank(*each, subject) for each in handle.plans())

    @property
    def best(self) -> Plan:
        return self.plans[0].plan

    def to_dict(self) -> dict[str, Any]:
        """What `meshfuse-plan search --json` prints."""
        report: dict[str, Any] = json.loads(self._handle.as_json(self._subject))
        return report

    def __repr__(self) -> str:
        return self._handle.as_text(self._subject)


def _rank(handle: core.Plan, simulation: core.Simulation, subject: Subject) -> RankedPlan:
    plan = Plan._wrap(handle)
    return RankedPlan(plan, Simulation(simulation, subject._replace(plan=plan.describe())))


def search(
    model: ProgramLike,
    cluster: ClusterLike,
    *,
    devices: int | Mesh | Iterable[int] | None = None,
    memory_limit: Size | None = None,
    top: int = 3,
    seed: int = 0,
    budget: Seconds = 50,
    pins: Pins | None = None,
    software: SoftwareLike = "meshfuse",
    threads: int = 0,
    progress: Watcher[SearchProgress] | bool | None = None,
) -> SearchResult:
    """The `top` plans with the least simulated time, or a DoesNotFitError.

    Each plan uses all `devices`: a count, a list, those of a Mesh, or else the whole cluster.
    `memory_limit` holds for each, beside its own capacity. No plan is begun after `budget`.

    Progress goes to stderr once the search proves long, or as `progress` says. A function there is
    called after each round, and ends the search early by returning False.
    """
    cluster, software, watch = Cluster(cluster), Software(software), to_watcher(progress)
    if not isinstance(pins, Pins | None):
        raise ArgumentError(f"pins must be an mf.plan.Pins, not {pins!r}")
    options = core.SearchOptions(
        list_devices(devices),
        to_limit(memory_limit),
        check_integer("top", top, 1, MOST),
        to_seed(seed),
        to_seconds("budget", budget),
        check_integer("threads", threads, 0, MOST),
        (pins or Pins())._native(),
    )
    handle = core.search(
        read_model(model),
        cluster._handle,
        software._handle,
        options,
        lambda *figures: watch(SearchProgress(*figures)) is not False,
    )
    if refusal := handle.refusal():
        if smallest := handle.smallest():
            raise DoesNotFitError(refusal, smallest[1], Plan._wrap(smallest[0]))
        raise DoesNotFitError(refusal)
    return SearchResult(handle, Subject(describe_model(model), "", cluster.name, software.name))
