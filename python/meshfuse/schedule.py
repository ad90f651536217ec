"""Pipeline schedules as data, with the compiler's own verifier and timing."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from .errors import ScheduleError
from .native import core

Cost: TypeAlias = float | Sequence[float]
"""The time that a task takes: one for all stages, or one for each."""

_KINDS = ("F", "B", "W")
_MAX_COUNT = 1 << 22
_MAX_COLUMNS = 160


class Task(NamedTuple):
    """A stage's work on a micro-batch. `kind` is "F" (forward), "B" (backward) or "W" (weights)."""

    stage: int
    kind: str
    microbatch: int

    def __str__(self) -> str:
        return f"{self.stage}{self.kind}{self.microbatch}"


class TimedTask(NamedTuple):
    """Where and when a task runs."""

    task: Task
    worker: int
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    """The tasks of a step in the order of their starts. `str` draws them, by worker."""

    tasks: tuple[TimedTask, ...]

    @property
    def duration(self) -> float:
        """From the start of the first task to the end of the last, on any worker."""
        return max(timed.end for timed in self.tasks)

    @property
    def idle(self) -> list[float]:
        """For each worker, the part of `duration` in which it runs no task."""
        return [self.duration - sum(t.end - t.start for t in row) for row in self._rows()]

    @property
    def bubble_fraction(self) -> float:
        """The share of all workers' time that is idle."""
        idle = self.idle
        return sum(idle) / (len(idle) * self.duration) if self.duration else 0.0

    @property
    def in_flight(self) -> list[int]:
        """For each worker, the most forward tasks whose values wait for a backward pass."""
        kinds = {timed.task.kind for timed in self.tasks}
        change = {"F": int("B" in kinds), "W" if "W" in kinds else "B": -1}
        return [max(accumulate(change.get(t.task.kind, 0) for t in row)) for row in self._rows()]

    def __str__(self) -> str:
        shortest = min((t.end - t.start for t in self.tasks if t.end > t.start), default=math.inf)
        label = max(len(str(timed.task)) for timed in self.tasks) + 1
        scale = min(label / shortest, _MAX_COLUMNS / (self.duration or 1))
        lines = []
        for row in self._rows():
            line = ""
            for task, _, start, end in row:
                line = line.ljust(round(start * scale), ".")
                if (width := round(end * scale) - len(line)) > 0:
                    fits = width >= label
                    line += str(task).ljust(width - 1, "-") + " " if fits else task.kind * width
            lines.append(line.ljust(round(self.duration * scale), ".").rstrip())
        return "\n".join(lines)

    def _rows(self) -> list[list[TimedTask]]:
        rows: list[list[TimedTask]] = [[] for _ in {timed.worker for timed in self.tasks}]
        for timed in self.tasks:
            rows[timed.worker].append(timed)
        return rows


class Schedule:
    """For each worker, the order of its tasks: `Schedule("1f1b", stages=4, microbatches=8)`.

    `description` is "gpipe", "1f1b", "interleaved", "zb-h1" or "forward", a schedule's text, or a
    list of tasks for each worker. `stages` is their number, or the mesh of each; anything that
    can be hashed will do for a mesh. Only a name needs `stages` and `microbatches`.

    `tasks` may be edited. `str` gives the text, which is what the compiler takes.
    """

    def __init__(
        self,
        description: str | Iterable[Iterable[tuple[int, str, int]]],
        stages: int | Sequence[Hashable] | None = None,
        microbatches: int | None = None,
    ) -> None:
        text = description if isinstance(description, str) else _print(description)
        is_name = isinstance(description, str) and _is_word(text)
        written = [] if is_name else _to_tasks(core.parse_schedule(text))
        placed = {task.stage: worker for worker, row in enumerate(written) for task in row}
        if stages is None and placed:
            stages = [placed.get(stage, 0) for stage in range(_count(max(placed) + 1, "stages"))]
        if microbatches is None and placed:
            microbatches = max(task.microbatch for row in written for task in row) + 1

        self.workers: tuple[int, ...] = _number_workers(stages)
        """The worker of each stage. Workers are numbered in the order of their first stages."""
        self.microbatches: int = _count(microbatches, "microbatches")
        self._has_backward = text != "forward" if is_name else _kinds(written) != {"F"}
        self.tasks: list[list[Task]] = _to_tasks(core.make_schedule(text, *self._shape()))
        """The tasks of each worker, in order."""

    def verify(self) -> None:
        """Raises `ScheduleError` for a missing, repeated or misplaced task, or for a deadlock."""
        core.make_schedule(str(self), *self._shape())

    def time(self, forward: Cost = 1, backward: Cost = 1, weights: Cost = 1) -> Timeline:
        """Runs each task as early as it can, with free transfers.

        In a schedule without W tasks, a B task costs `backward` plus `weights`.
        """
        self.verify()
        f = self._by_stage(forward, "forward")
        b = self._by_stage(backward, "backward")
        w = self._by_stage(weights, "weights")
        if "W" not in _kinds(self.tasks):
            b = [inputs + own for inputs, own in zip(b, w, strict=True)]
        costs = {(s, kind): c for kind, row in enumerate((f, b, w)) for s, c in enumerate(row)}
        times = core.time_schedule(str(self), *self._shape(), costs)
        return Timeline(tuple(TimedTask(_to_task(*timed[0]), *timed[1:]) for timed in times))

    def __str__(self) -> str:
        return _print(self.tasks)

    def __repr__(self) -> str:
        text = str(self).replace("\n", "; ")
        return f"Schedule({text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and self.tasks == other.tasks

    def _shape(self) -> tuple[Sequence[int], int, bool]:
        return self.workers, self.microbatches, self._has_backward

    def _by_stage(self, cost: Cost, name: str) -> list[float]:
        stages = len(self.workers)
        costs = list(cost) if isinstance(cost, Iterable) else [cost] * stages
        if len(costs) != stages or not all(_is_time(value) for value in costs):
            raise ScheduleError(
                f"{name} is {cost!r}; expected a finite time that is not negative, "
                f"or one for each of the {stages} stages"
            )
        return [float(value) for value in costs]


def _is_time(value: object) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf


def _is_word(text: str) -> bool:
    """Only the schedule of a single task is one word too."""
    return len(text.replace(";", " ").split()) == 1 and text.strip() != "0F0"


def _kinds(rows: list[list[Task]]) -> set[str]:
    return {kind for row in rows for _, kind, _ in row}


def _count(value: object, name: str) -> int:
    if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= _MAX_COUNT:
        raise ScheduleError(f"{name} is {value!r}; expected a count from 1 to {_MAX_COUNT}")
    return int(value)


def _number_workers(stages: int | Sequence[Hashable] | None) -> tuple[int, ...]:
    meshes = stages if isinstance(stages, Sequence) else range(_count(stages, "stages"))
    workers: dict[Hashable, int] = {}
    return tuple(workers.setdefault(mesh, len(workers)) for mesh in meshes)


def _print(rows: Iterable[Iterable[tuple[int, str, int]]]) -> str:
    try:
        return "\n".join(" ".join(str(Task(*task)) for task in row) for row in rows)
    except TypeError:
        raise ScheduleError(
            f"expected a list of (stage, kind, micro-batch) for each worker, but got {rows!r}"
        ) from None


def _to_task(stage: int, kind: int, microbatch: int) -> Task:
    return Task(stage, _KINDS[kind], microbatch)


def _to_tasks(rows: list[list[tuple[int, int, int]]]) -> list[list[Task]]:
    return [[_to_task(*task) for task in row] for row in rows]
