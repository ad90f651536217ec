"""The devices that arrays live on and executables run on, and the processes that share them."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from typing import TypeAlias

from .errors import ArgumentError, RunError
from .native import core

_DEFAULT_TIMEOUT = 300.0


class Platform:
    """The devices of one target, "cpu" or "cuda". They start at first use.

    Logical device `i` is on GPU `gpus[i % len(gpus)]`, or without `gpus` on GPU `i`. `graphs` lets
    repeated runs be replayed as CUDA graphs. `threads_per_device` share each CPU kernel; 0 divides
    the cores among a program's devices. A device that waits `timeout` seconds for another fails.

    Under mpirun, process `r` of `n` drives the devices `r`, `r + n`..., unless the platform is
    `alone`: then it has devices of its own in each process.
    """

    def __init__(
        self,
        target: str,
        *,
        gpus: Sequence[int] = (),
        graphs: bool = True,
        threads_per_device: int = 0,
        timeout: float = _DEFAULT_TIMEOUT,
        alone: bool = False,
    ) -> None:
        if target not in ("cpu", "cuda"):
            raise ArgumentError(f'the target is "cpu", "cuda" or a Platform, not {target!r}')
        gpus = list(gpus)
        if not all(isinstance(gpu, int) and 0 <= gpu < 1 << 20 for gpu in gpus):
            raise ArgumentError(f"gpus are numbers from 0, not {gpus!r}")
        if gpus and target != "cuda":
            raise ArgumentError('gpus go with the target "cuda"')
        self.target = target
        self.process_count = 1 if alone else process_count()
        self._options = (gpus, threads_per_device, graphs, timeout)
        self._timeout = timeout
        self._handle: core.Platform | None = None
        self._is_inherited = False

    def is_local(self, device: int) -> bool:
        """Whether this process drives `device`."""
        return self._start().is_local(device)

    @property
    def allocated_bytes(self) -> int:
        """What arrays and executables now hold on this process's devices."""
        return self._start().allocated_bytes()

    def _start(self) -> core.Platform:
        self._refuse_if_inherited()
        if self._handle is None:
            with _process.lock:
                self._handle = self._handle or self._create()
        return self._handle

    def _create(self) -> core.Platform:
        if _process.inherited_cuda and self.target == "cuda":
            raise _fork_error("CUDA")
        group = _process.join(self._timeout) if self.process_count > 1 else None
        handle = core.Platform.create(core.Target[self.target], *self._options, group)
        _process.started.add(self)
        _process.started_cuda |= self.target == "cuda"
        return handle

    def _refuse_if_inherited(self) -> None:
        if self._is_inherited:
            raise _fork_error("the platform of this array or executable")

    def __repr__(self) -> str:
        gpus = self._options[0]
        return f"Platform({self.target!r}{f', gpus={gpus}' if gpus else ''})"


Target: TypeAlias = str | Platform
"""A platform, or "cpu" or "cuda" for the process's default platform of that target."""


def platform_of(target: Target) -> Platform:
    """The platform that `target` stands for."""
    if isinstance(target, Platform):
        return target
    known = _process.defaults.get(target) if isinstance(target, str) else None
    return known or _process.defaults.setdefault(target, Platform(target))


def process_count() -> int:
    """How many processes mpirun started; 1 without it."""
    return core.Processes.launched()


def process_index() -> int:
    """This process's rank. Like a platform's first use, the first call waits for the others."""
    return _process.join(_DEFAULT_TIMEOUT).rank if process_count() > 1 else 0


def _fork_error(what: str) -> RunError:
    return RunError(
        f"{what} was started before this process was forked, and its threads and connections"
        ' stayed with the parent; start child processes with the "spawn" method'
    )


class _Process:
    """What exists once in a process, and what becomes of it in the child of a fork."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.defaults: dict[str, Platform] = {}
        self.started: weakref.WeakSet[object] = weakref.WeakSet()
        self.group: core.Processes | None = None
        self.started_cuda = self.inherited_cuda = self.inherited_group = False

    def join(self, timeout: float) -> core.Processes:
        if self.inherited_group:
            raise _fork_error("MPI")
        with self.lock:
            self.group = self.group or core.Processes.join(timeout)
            return self.group

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.inherited_cuda = self.started_cuda
        self.inherited_group = self.group is not None
        for owner in self.started:
            # A destructor would wait for threads and locks that the child does not have.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
            if isinstance(owner, Platform):
                owner._is_inherited = True
        self.defaults = {name: kept for name, kept in self.defaults.items() if not kept._handle}


def keep_after_fork(owner: object) -> None:
    """Has the child of a fork never destroy `owner`."""
    _process.started.add(owner)


_process = _Process()
os.register_at_fork(after_in_child=_process.after_fork)
