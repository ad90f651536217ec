"""Compiled programs: what is bound to them, and calls."""

from __future__ import annotations

import functools
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from . import host
from .array import Array, place, zeros
from .errors import ArgumentError, RunError, ShardingError
from .host import TensorLike
from .layout import Layout
from .mesh import Sharding
from .native import core, native_path
from .platform import Platform, keep_after_fork
from .profiles import Profile

Role = Literal["input", "weight", "state", "output", "prepared", "constant"]
_Runner = Callable[[core.Executor, list[core.Array], list[int]], list[core.Array]]


@dataclass(frozen=True)
class TensorInfo:
    """An argument or a result of `@main`. `name` is its `mf.name`, and may be empty."""

    name: str
    role: Role
    shape: tuple[int, ...]
    dtype: np.dtype
    sharding: Sharding
    location: str


@dataclass(frozen=True)
class _Slot:
    """An argument or a result, by its position, and the number of the tensor behind it."""

    position: int
    tensor: int
    info: TensorInfo
    layout: Layout

    @staticmethod
    def all_of(tensors: list[tuple[int, str, core.Role, core.Layout, str]]) -> list[_Slot]:
        slots: list[_Slot] = []
        for tensor, name, role, handle, location in tensors:
            layout = Layout.of(handle)
            kind = cast(Role, role.name)
            info = TensorInfo(name, kind, layout.shape, layout.dtype, layout.sharding, location)
            slots.append(_Slot(len(slots), tensor, info, layout))
        return slots

    @functools.cached_property
    def description(self) -> str:
        name = f'"{self.info.name}", ' if self.info.name else ""
        return f"argument {self.position} ({name}at {self.info.location})"


@dataclass(frozen=True)
class _Calling:
    """What a call needs to know of the bindings. It is replaced whole, so calls take no lock."""

    free: list[_Slot]
    """The arguments that a call passes."""
    state: list[tuple[int, Array]]
    """The bound state, with its positions among the executor's inputs."""
    weights: list[_Slot]
    """The weights among `free`."""


class Executable:
    """A compiled program, from `compile` or `load`. It takes its devices when it is first used.

    Any thread may use it, and runs take turns.
    """

    def __init__(self, program: core.Executable, platform: Platform) -> None:
        self._program = program
        self._platform = platform
        self._arguments = _Slot.all_of(program.arguments())
        self._results = _Slot.all_of(program.results())
        self._inputs = [slot for slot in self._arguments if slot.info.role != "weight"]
        returned = {slot.tensor for slot in self._results}
        # A run only reads these and then forgets them, so host tensors need no copy.
        self._borrowed = {slot.position for slot in self._inputs if slot.tensor not in returned}
        inputs = {slot.tensor: index for index, slot in enumerate(self._inputs)}
        self._returned = [
            (slot.position, inputs[slot.tensor]) for slot in self._results if slot.tensor in inputs
        ]
        self._result_layouts = [slot.layout for slot in self._results]
        self._lock = threading.RLock()
        self._executor: core.Executor | None = None
        # A weight that `release_weights` has dropped is None.
        self._bound: dict[int, Array | None] = {}
        self._calling = self._plan_calls()

    @property
    def platform(self) -> Platform:
        return self._platform

    @functools.cached_property
    def arguments(self) -> tuple[TensorInfo, ...]:
        """All arguments of `@main`, with the shardings that were given or chosen."""
        return tuple(slot.info for slot in self._arguments)

    @functools.cached_property
    def results(self) -> tuple[TensorInfo, ...]:
        return tuple(slot.info for slot in self._results)

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """What `meshfuse-compile --report=json` prints."""
        return cast(dict[str, Any], json.loads(self._program.report_as_json()))

    def report_text(self) -> str:
        """What `meshfuse-compile --report` prints."""
        return self._program.report_as_text()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .mfx file, without what is bound."""
        self._program.save(native_path(path))

    @property
    def bound(self) -> dict[str | int, Array]:
        """Bound weights and state, by name or else position: `b.bind(a.bound)` shares them."""
        return {
            self._arguments[position].info.name or position: array
            for position, array in sorted(self._bound.items())
            if array is not None
        }

    def bind(
        self, /, *in_order: TensorLike | Mapping[str | int, TensorLike], **by_name: TensorLike
    ) -> Executable:
        """Gives weights and state their values, which calls then leave out. Returns `self`.

        `bind(w0, w1)` gives all weights in order. `bind(w=...)` or `bind({"a.b": ..., 3: ...})`
        gives weights or state by name or by position in `@main`, and keeps the others. Arrays are
        shared, and anything else is copied. So is a whole "w" that is stored in parts, such as
        "w[:,0:768]".
        """
        values = self._match(in_order) | self._match([by_name])
        arrays = {
            position: self._accept(self._arguments[position], value)
            for position, value in values.items()
        }
        for position, array in arrays.items():
            self._check(self._arguments[position], array)
        self._platform._refuse_if_inherited()
        with self._lock:
            weights = {
                position: array._usable()
                for position, array in arrays.items()
                if self._arguments[position].info.role == "weight"
            }
            if weights:
                self._start().bind(weights)
            self._bound = self._bound | arrays
            self._calling = self._plan_calls()
        return self

    def reset_state(self) -> Executable:
        """Sets all state to zero: in place where it is bound, and elsewhere by binding zeros."""
        for slot in self._inputs:
            if slot.info.role != "state":
                continue
            if array := self._bound.get(slot.position):
                array.assign(0)
            else:
                info = slot.info
                self.bind(
                    {slot.position: zeros(info.shape, info.dtype, info.sharding, self.platform)}
                )
        return self

    def release_weights(self) -> None:
        """Drops the weights from `bound`, so that those that binding has repacked can be freed."""
        with self._lock:
            self._bound = {
                position: None if self._arguments[position].info.role == "weight" else array
                for position, array in self._bound.items()
            }

    def __call__(self, *arguments: TensorLike, donate: Sequence[int] = ()) -> Any:
        """Runs on the arguments that are not bound, and gives one Array or a tuple of them.

        An Array must have its argument's sharding; anything else is distributed. State is
        overwritten in place, and its result is the Array that held it. The Arrays at the positions
        `donate` are given up, and their memory may hold results.
        """
        return self._call(arguments, donate, core.Executor.run)

    def profile(self, *arguments: TensorLike, donate: Sequence[int] = ()) -> tuple[Any, Profile]:
        """One call, with a trace. Gives what the call gives, and where its time went.

        Under mpirun all processes call this together, and each gets the profile of all devices.
        """
        profiles = []

        def run(
            executor: core.Executor, inputs: list[core.Array], donated: list[int]
        ) -> list[core.Array]:
            results, profile = core.run_with_profile(executor, inputs, donated)
            profiles.append(Profile(profile))
            return results

        return self._call(arguments, donate, run), profiles[0]

    def _call(self, arguments: Sequence[TensorLike], donate: Sequence[int], run: _Runner) -> Any:
        calling, platform = self._calling, self._platform
        if platform._is_inherited:
            platform._refuse_if_inherited()
        if len(arguments) != len(calling.free):
            raise self._count_error(calling, len(arguments))
        arrays = list(arguments)
        for index, value in enumerate(arguments):
            if type(value) is not Array or value._platform is not platform:
                arrays[index] = self._accept(calling.free[index], value)
        donated = self._inputs_at(calling, donate) if donate else []
        if not calling.weights:
            return self._run(calling, arrays, donated, run)
        given = dict(zip([slot.position for slot in calling.free], arrays, strict=True))
        weights = {slot.position: given.pop(slot.position) for slot in calling.weights}
        for slot in calling.weights:
            self._check(slot, weights[slot.position])
        with self._lock:
            if calling is not self._calling:
                raise RunError("another thread bound this executable during the call")
            self._start().bind({position: array._usable() for position, array in weights.items()})
            return self._run(calling, list(given.values()), donated, run)

    def _run(self, calling: _Calling, inputs: list[Array], donated: list[int], run: _Runner) -> Any:
        for index, array in calling.state:
            inputs.insert(index, array)
        executor, platform = self._executor or self._start(), self._platform
        try:
            handles = run(executor, [array._handle for array in inputs], donated)
        except RunError:
            # The runtime checks arguments too, which spares a good call the same work here.
            for slot, array in zip(self._inputs, inputs, strict=True):
                self._check(slot, array)
            raise
        layouts = self._result_layouts
        if len(handles) == 1 and not self._returned:
            return Array(handles[0], layouts[0], platform)
        results = [Array(handle, layouts[index], platform) for index, handle in enumerate(handles)]
        for result, index in self._returned:
            if index not in donated:
                results[result] = inputs[index]
        return results[0] if len(results) == 1 else tuple(results)

    def _start(self) -> core.Executor:
        with self._lock:
            if self._executor is None:
                self._executor = core.Executor.load(self._platform._start(), self._program)
                keep_after_fork(self)
            return self._executor

    def _plan_calls(self) -> _Calling:
        free = [slot for slot in self._arguments if slot.position not in self._bound]
        state = [(index, self._bound.get(slot.position)) for index, slot in enumerate(self._inputs)]
        return _Calling(
            free,
            [(index, array) for index, array in state if array],
            [slot for slot in free if slot.info.role == "weight"],
        )

    def _accept(self, slot: _Slot, value: TensorLike) -> Array:
        """`value` as an Array of this platform."""
        layout, platform = slot.layout, self._platform
        if isinstance(value, Array):
            return value if value.platform is platform else self._upload(slot, value)
        try:
            tensor = host.to_numpy(value, layout.dtype)
        except ArgumentError as error:
            raise ArgumentError(f"{slot.description}: {error}") from error
        host.check_type(slot.description, tensor, layout.shape, layout.dtype)
        borrow = slot.position in self._borrowed
        return Array(place(tensor, layout, platform, borrow=borrow), layout, platform)

    def _upload(self, slot: _Slot, array: Array) -> Array:
        """To GPUs, an Array on CPUs is one more tensor on the host."""
        targets = array.platform.target, self._platform.target
        if targets != ("cpu", "cuda") or slot.info.role == "state":
            raise ArgumentError(
                f"{slot.description} is on {array.platform}, which is not the executable's;"
                " distribute it with target=exe.platform"
            )
        self._check(slot, array)
        shards = {device: array.shard(device) for device in array.devices}
        return Array.from_shards(
            shards, array.shape, array.sharding, self._platform, dtype=array.dtype
        )

    def _check(self, slot: _Slot, array: Array) -> None:
        wanted = slot.layout
        host.check_type(slot.description, array, wanted.shape, wanted.dtype)
        if array.sharding != wanted.sharding and not array._layout.places_like(wanted):
            raise ShardingError(
                f"{slot.description} must be sharded as {wanted.sharding}, but is sharded as"
                f" {array.sharding}; Array.reshard converts it"
            ) from None

    def _match(self, values: Sequence[Any]) -> dict[int, TensorLike]:
        """The values that `bind` was given, by position."""
        if len(values) == 1 and isinstance(values[0], Mapping):
            return dict(pair for item in values[0].items() for pair in self._match_one(*item))
        weights = [slot for slot in self._arguments if slot.info.role == "weight"]
        if values and len(values) != len(weights):
            raise ArgumentError(f"got {len(values)} values for the weights {_labels(weights)}")
        return {slot.position: value for slot, value in zip(weights, values, strict=False)}

    def _match_one(self, key: str | int, value: TensorLike) -> list[tuple[int, TensorLike]]:
        if key in self._bindable or key not in self._parts:
            return [(self._find(key).position, value)]
        parts = self._parts[key]
        last, dim, _, size = max(parts, key=lambda part: part[3])
        shape = (*last.info.shape[:dim], size, *last.info.shape[dim + 1 :])
        whole = value.numpy() if isinstance(value, Array) else host.to_numpy(value, last.info.dtype)
        host.check_type(f'"{key}"', whole, shape, last.info.dtype)
        before = [slice(None)] * dim
        return [(slot.position, whole[*before, start:stop]) for slot, _, start, stop in parts]

    @functools.cached_property
    def _parts(self) -> dict[str | int, list[tuple[_Slot, int, int, int]]]:
        """For each tensor that is stored in parts: their slots, dimension, starts and stops."""
        parts: dict[str | int, list[tuple[_Slot, int, int, int]]] = {}
        for slot in self._arguments:
            if slot.info.role != "input" and (part := core.parse_part(slot.info.name)):
                parts.setdefault(part[0], []).append((slot, *part[1:]))
        return parts

    @functools.cached_property
    def _bindable(self) -> dict[str | int, _Slot]:
        slots = [slot for slot in self._arguments if slot.info.role != "input"]
        return {key: slot for slot in slots for key in (slot.position, slot.info.name) if key != ""}

    def _find(self, key: str | int) -> _Slot:
        if key not in self._bindable:
            known = _labels(slot for slot in self._arguments if slot.info.role != "input")
            raise ArgumentError(f"{key!r} is not among the weights and state, which are {known}")
        return self._bindable[key]

    def _inputs_at(self, calling: _Calling, positions: Sequence[int]) -> list[int]:
        """Where these of a call's arguments are among the executor's inputs."""
        indices = {slot.position: index for index, slot in enumerate(self._inputs)}
        inputs = {
            given: indices[slot.position]
            for given, slot in enumerate(calling.free)
            if slot.info.role == "input"
        }
        for position in positions:
            if position not in inputs:
                raise ArgumentError(f"cannot donate {position!r}; the inputs are at {list(inputs)}")
        return [inputs[position] for position in positions]

    def _count_error(self, calling: _Calling, count: int) -> ArgumentError:
        bound = _labels(self._arguments[position] for position in sorted(self._bound))
        return ArgumentError(
            f"got {count} values for the arguments {_labels(calling.free)}"
            + (f"; {bound} are bound" if self._bound else "")
        )


def _labels(slots: Iterable[_Slot]) -> str:
    labels = [repr(slot.info.name or slot.position) for slot in slots]
    more = f", and {len(labels) - 12} more" if len(labels) > 12 else ""
    return f"[{', '.join(labels[:12])}{more}]"
