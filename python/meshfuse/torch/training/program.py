"""A compiled step, or half of one, and how it gets its arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...array import Array
from ...executable import Executable
from ...host import TensorLike
from .state import State

LEARNING_RATE, SCALE = "optimizer.lr", "optimizer.scale"


class Program:
    """`given` names the arguments that each run is passed. The others come from `state`."""

    def __init__(self, executable: Executable, state: State, given: Collection[str]) -> None:
        self.executable = executable
        self.stored = [x for x in executable.arguments if x.name not in given]
        self._state = state
        self._inputs = [x.name for x in executable.arguments if x.role == "input"]
        # New state has its tensor's name, and a module may call a buffer "loss".
        self._results = {x.name: i for i, x in enumerate(executable.results) if x.role != "state"}
        self._arrays: dict[str, Array] = {}
        self._version: object = None

    def takes(self, name: str) -> bool:
        return name in self._inputs

    def bind(self, changed: Collection[str] = ()) -> None:
        """Follows the state. `changed` are tensors that another program has updated in place."""
        if self._version is self._state.version and not changed:
            return
        arrays = self._state.acquire(self.stored)
        fresh: dict[str | int, Array] = {
            x.name: arrays[x.name]
            for x in self.stored
            if x.role != "input"
            and (
                self._arrays.get(x.name) is not arrays[x.name]
                or self._state.parse(x.name)[0].name in changed
            )
        }
        self.executable.bind(fresh)
        self._arrays, self._version = arrays, self._state.version

    def run(self, given: Mapping[str, TensorLike], how: Callable[..., Any] | None = None) -> Any:
        """Calls the executable, or `how` in its place, which `bind` must have prepared."""
        arguments = [given[x] if x in given else self._arrays[x] for x in self._inputs]
        return (how or self.executable)(*arguments)

    def read(self, results: Array | tuple[Array, ...], name: str) -> float | None:
        """The scalar result `name`, if the program has it."""
        if name not in self._results:
            return None
        results = results if isinstance(results, tuple) else (results,)
        return float(results[self._results[name]].numpy())
