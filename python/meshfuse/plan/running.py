"""Runs a placement on CPU devices.

One Platform's runs take turns, so each set of devices has a Platform of its own, and arrays are
lent from one to another without a copy. Each step loads its programs anew and then drops them:
only weights and optimiser state outlive a call, as the placement's memory assumes.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import host
from ..array import Array, distribute, zeros
from ..compiler import compile, compile_reshard
from ..errors import ArgumentError, PlanError
from ..executable import Executable
from ..host import TensorLike
from ..layout import Layout
from ..native import core
from ..platform import Platform
from .documents import DocumentLike
from .placements import CallsLike, PlacedCall, PlacedStep, Placement, read_calls

_ByName: TypeAlias = Mapping[str, Mapping[str, TensorLike]]
_Inboxes: TypeAlias = dict[str, dict[str, Array]]
"""For each call that has yet to run: the arguments that others have given it so far."""


class Iteration(NamedTuple):
    results: dict[str, dict[str, NDArray[Any]]]
    """By call and name: its last run's results, and the state that another call takes."""
    moved_bytes: tuple[int, ...]
    """For each step of the timeline: what the resharding programs that it ran bring to devices."""


def _lend(array: Array, platform: Platform) -> Array:
    if array.platform is platform:
        return array
    shards = {device: host.export(array.shard(device)) for device in array.devices}
    handle = core.Array.wrap_shards(platform._start(), array._layout.handle, shards)
    return Array(handle, array._layout, platform)


def _distribute(what: str, value: TensorLike, layout: Layout, platform: Platform) -> Array:
    tensor = host.to_numpy(value.numpy() if isinstance(value, Array) else value, layout.dtype)
    host.check_type(what, tensor, layout.shape, layout.dtype)
    return distribute(tensor, layout.sharding, platform)


class _Call:
    """A compiled call, with its tensors by name."""

    def __init__(self, call: core.ModelCall, placed: PlacedCall, platform: Platform) -> None:
        text, weights = call.prepare(placed.plan._handle if placed.plan else None)
        compiled = compile(text, platform)
        self.name, self.model, self.repeat, self.after = (
            call.name,
            call.model,
            call.repeat,
            call.after,
        )
        self.program, self.platform = compiled._program, platform
        self.sources = {argument: (source, result) for argument, source, result in call.inputs()}
        self.slots = {
            weights.get(slot.position) or slot.info.name or f"%{slot.position}": slot
            for slot in compiled._arguments
        }
        self.results = {slot.info.name or f"%{slot.position}": slot for slot in compiled._results}
        self.weights = set(weights.values())
        self.state = {name for name, slot in self.slots.items() if slot.info.role == "state"}
        self.trains = bool(self.weights & self.state)
        self.inputs = set(self.slots) - self.weights - self.state - set(self.sources)

    def run(self, arguments: Mapping[str, Array]) -> dict[str, Array]:
        executable = Executable(self.program, self.platform)
        bound: dict[str | int, TensorLike] = {}
        passed = []
        for name, slot in self.slots.items():
            array = _lend(arguments[name], self.platform)
            if slot.info.role == "input":
                passed.append(array)
            else:
                bound[slot.position] = array
        executable.bind(bound)
        for _ in range(self.repeat - 1):
            executable(*passed)
        results = executable(*passed)
        results = results if isinstance(results, tuple) else (results,)
        return {name: results[slot.position] for name, slot in self.results.items()}


class _ThreadState(threading.local):
    runs_steps = False


class PlacementRunner:
    """Compiles `calls` as `placement` says, and keeps their models on this process's CPU devices.

    `weights` has each model's weights by name. Steps on disjoint devices run at the same time.
    """

    def __init__(
        self, calls: CallsLike, placement: Placement | DocumentLike, weights: _ByName
    ) -> None:
        self.placement = Placement(placement)
        listed, placed = read_calls(calls), self.placement.calls
        if [call.name for call in listed] != list(placed):
            raise PlanError(f"the placement is for other calls: {list(placed)}")
        devices = {device for call in placed.values() for device in call.devices}
        threads = max(1, len(os.sched_getaffinity(0)) // len(devices))
        groups = {call.devices for call in placed.values()}
        groups |= {step.devices for step in self.placement.timeline}
        self._platforms = {
            group: Platform("cpu", threads_per_device=threads, alone=True) for group in groups
        }
        self._calls = {
            call.name: _Call(call, placed[call.name], self._platforms[placed[call.name].devices])
            for call in listed
        }
        self._check_sources()
        self._waits = self._list_waits()
        self._homes = self._find_homes()
        self._kept = self._distribute_models(weights)
        self._lock = threading.Lock()
        self._thread = _ThreadState()

    def weights(self, model: str) -> dict[str, NDArray[Any]]:
        """A copy of the weights that `model` has now."""
        if model not in self._homes:
            raise ArgumentError(f"there is no model {model!r}; there are {list(self._homes)}")
        with self._get_lock():
            homes = self._homes[model].items()
            return {name: self._kept[home][name].numpy() for name, home in homes}

    def run(
        self, inputs: _ByName, *, on_step: Callable[[PlacedStep], object] | None = None
    ) -> Iteration:
        """One iteration. `inputs` has, by call and name, the arguments that no call gives.

        The state of a call that does not train starts from zeros. `on_step` is called as each step
        begins, on that step's thread. It cannot use this runner.
        """
        inboxes = self._accept(inputs)
        results: dict[str, dict[str, NDArray[Any]]] = {name: {} for name in self._calls}

        def run_step(step: PlacedStep, earlier: list[Future[int]]) -> int:
            self._thread.runs_steps = True
            for future in earlier:
                future.result()
            if on_step:
                on_step(step)
            if step.kind != "call":
                return self._move(step, inboxes[step.call])
            results[step.call] = self._run_call(self._calls[step.call], inboxes)
            return 0

        timeline = self.placement.timeline
        futures: list[Future[int]] = []
        with self._get_lock(), ThreadPoolExecutor(len(timeline), "placement") as threads:
            for step, waits in zip(timeline, self._waits, strict=True):
                futures.append(threads.submit(run_step, step, [futures[x] for x in waits]))
        return Iteration(results, tuple(future.result() for future in futures))

    def _get_lock(self) -> threading.Lock:
        """An iteration holds it until its steps have ended, so they must not wait for it."""
        if self._thread.runs_steps:
            raise ArgumentError("on_step cannot use the runner, which is amid an iteration")
        return self._lock

    def _check_sources(self) -> None:
        for call in self._calls.values():
            for argument, (source, result) in call.sources.items():
                if argument not in call.slots or result not in self._calls[source].results:
                    raise PlanError(
                        f'call "{call.name}": to be run, its argument "{argument}" must name'
                        f' one of the results of "{source}": {list(self._calls[source].results)}'
                    )

    def _list_waits(self) -> list[set[int]]:
        """For each step, those that it needs, and the last before it on each of its devices."""
        timeline = self.placement.timeline
        waits: list[set[int]] = []
        ended: list[set[str]] = []
        last: dict[int, int] = {}
        for position, step in enumerate(timeline):
            waits.append({*step.after, *(last[x] for x in step.devices if x in last)})
            last |= dict.fromkeys(step.devices, position)
            ended.append(set().union(*(ended[x] for x in waits[-1])))
            if step.kind == "call":
                if missing := self._list_earlier(self._calls[step.call]) - ended[-1]:
                    raise PlanError(f'in the placement, "{step.call}" does not wait for {missing}')
                ended[-1].add(step.call)
        return waits

    def _list_earlier(self, call: _Call) -> set[str]:
        listed = list(self._calls.values())
        sharers = [other for other in listed[: listed.index(call)] if other.model == call.model]
        return {
            *call.after,
            *(source for source, _ in call.sources.values()),
            *(other.name for other in sharers if other.trains or call.trains),
        }

    def _find_homes(self) -> dict[str, dict[str, str]]:
        """By model and weight: the call that trains it, or else the first that has it."""
        homes: dict[str, dict[str, str]] = {call.model: {} for call in self._calls.values()}
        for call in sorted(self._calls.values(), key=lambda call: not call.trains):
            for name in sorted(call.weights):
                homes[call.model].setdefault(name, call.name)
        return homes

    def _distribute_models(self, weights: _ByName) -> _Inboxes:
        """What each call keeps from one iteration to the next."""
        _check_names("weights", weights, {model: set(x) for model, x in self._homes.items()})
        kept: _Inboxes = {name: {} for name in self._calls}
        for call in self._calls.values():
            for name, slot in call.slots.items():
                original = name if name in call.weights else name.removesuffix(".master")
                is_optimizers = call.trains and name in call.state
                if self._homes[call.model].get(name) != call.name and not is_optimizers:
                    continue
                if original not in call.weights:
                    value = np.zeros(slot.info.shape, slot.info.dtype)
                elif original == name:
                    value = weights[call.model][name]
                else:
                    value = kept[call.name][original].numpy().astype(slot.info.dtype)
                what = f'weight "{name}" of "{call.model}"'
                kept[call.name][name] = _distribute(what, value, slot.layout, call.platform)
        return kept

    def _accept(self, inputs: _ByName) -> _Inboxes:
        _check_names("inputs", inputs, {name: call.inputs for name, call in self._calls.items()})
        return {
            call.name: {
                name: _distribute(
                    f'input "{name}" of "{call.name}"',
                    inputs[call.name][name],
                    call.slots[name].layout,
                    call.platform,
                )
                for name in call.inputs
            }
            for call in self._calls.values()
        }

    def _move(self, step: PlacedStep, inbox: dict[str, Array]) -> int:
        call, platform = self._calls[step.call], self._platforms[step.devices]
        if step.kind == "data":
            arrays = {
                x: inbox[x] for x, (source, _) in call.sources.items() if source == step.source
            }
        else:
            homes = self._homes[call.model]
            arrays = {x: self._kept[homes[x]][x] for x in call.weights if homes[x] == step.source}
        moved = 0
        for name, array in arrays.items():
            wanted = call.slots[name].layout
            if not array._layout.places_like(wanted):
                reshard = compile_reshard(array._layout, wanted, platform)
                inbox[name] = reshard(_lend(array, platform))
                moved += sum(device["received_bytes"] for device in reshard.report["devices"])
            elif name in call.state:
                inbox[name] = Array.from_shards(array.shards, array.shape, array.sharding, platform)
        return moved

    def _run_call(self, call: _Call, inboxes: _Inboxes) -> dict[str, NDArray[Any]]:
        homes = self._homes[call.model]
        arguments = {name: self._kept[homes[name]][name] for name in call.weights}
        arguments |= self._kept[call.name] | inboxes.pop(call.name)
        for name in call.state - set(arguments):
            info = call.slots[name].info
            arguments[name] = zeros(info.shape, info.dtype, info.sharding, call.platform)
        results = call.run(arguments)

        wanted = set(results) - call.state
        for taker in self._calls.values():
            for argument, (source, result) in taker.sources.items():
                if source == call.name:
                    inboxes[taker.name][argument] = results[result]
                    wanted.add(result)
        return {name: array.numpy() for name, array in results.items() if name in wanted}


def _check_names(what: str, given: _ByName, wanted: Mapping[str, set[str]]) -> None:
    if not isinstance(given, Mapping) or not all(isinstance(x, Mapping) for x in given.values()):
        raise ArgumentError(f"{what} must be a dict of dicts of tensors")
    if unknown := [owner for owner in given if owner not in wanted]:
        raise ArgumentError(f"{what} are given for {unknown}, but can be only for {list(wanted)}")
    for owner, names in wanted.items():
        have = set(given.get(owner, ()))
        if missing := sorted(names - have):
            raise ArgumentError(f'the {what} of "{owner}" lack {missing}')
        if extra := sorted(have - names, key=str):
            raise ArgumentError(f'"{owner}" takes no {what} {extra}')
