"""From IR to an Executable, through the cache."""

from __future__ import annotations

import functools
import os
import warnings
from typing import TYPE_CHECKING, NamedTuple

from .dtypes import ir_name
from .errors import ArgumentError, CompileWarning
from .executable import Executable
from .layout import Layout
from .native import core, native_path
from .platform import Platform, Target, platform_of
from .sources import ProgramLike, read_program

if TYPE_CHECKING:
    from .plan.plans import PlanLike


class CacheStatistics(NamedTuple):
    memory_hits: int
    disk_hits: int
    misses: int


def compile(
    program: ProgramLike,
    target: Target = "cpu",
    *,
    plan: PlanLike | None = None,
    arch: str | None = None,
    reduce_in_half: bool = False,
    forbid_gathers: bool = False,
    no_packed_weights: bool = False,
    dump_kernels: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> Executable:
    """Compiles IR text, the file at a path, or anything with `.text()`. It needs no device.

    A string of one line without braces is a path. The options are those of meshfuse-compile, and
    its warnings are CompileWarnings. Without `cache` the compiler always runs. `plan` is an
    `mf.plan.Plan`, its dict or its file.
    """
    platform = platform_of(target)
    source, name = read_program(program)
    if plan is not None:
        from .plan import Plan  # The planner's placements compile programs in their turn.

        source = Plan(plan)._handle.apply(core.Model(source, name)).encode()
    executable, messages = core.compile(
        source,
        name,
        core.Target[platform.target],
        arch or "",
        reduce_in_half,
        forbid_gathers,
        native_path(dump_kernels or ""),
        _cache() if cache else None,
        no_packed_weights,
    )
    for message in messages:
        warnings.warn(message, CompileWarning, stacklevel=2)
    return Executable(executable, platform)


def load(path: str | os.PathLike[str], target: Target | None = None) -> Executable:
    """Reads an .mfx file. That holds machine code, so load only files that you trust."""
    executable = core.Executable.load(native_path(path))
    built_for = executable.target.name
    platform = platform_of(built_for if target is None else target)
    if platform.target != built_for:
        raise ArgumentError(f"{path} was compiled for {built_for}, not for {platform.target}")
    return Executable(executable, platform)


def cache_statistics() -> CacheStatistics:
    """How often `compile` has found a program in memory, on disk, or not at all."""
    return CacheStatistics(*_cache().statistics())


def compile_reshard(source: Layout, wanted: Layout, platform: Platform) -> Executable:
    """The program that takes a tensor from one layout to the other."""
    element = "".join(f"{size}x" for size in source.shape) + ir_name(source.dtype)
    meshes = {layout.sharding.mesh: name for name, layout in (("a", source), ("b", wanted))}
    before, after = (
        f"tensor<{element}, {layout.sharding.ir(meshes[layout.sharding.mesh])}>"
        for layout in (source, wanted)
    )
    lines = [
        *(mesh.ir(name) for mesh, name in meshes.items()),
        f"func.func @main(%x: {before}) -> {after} {{",
        f"  %y = mf.reshard %x : {before} to {after}",
        f"  return %y : {after}",
        "}",
    ]
    return compile("\n".join(lines), platform)


def _cache() -> core.Cache:
    return _cache_in(core.Cache.default_directory(), os.getpid())


@functools.cache
def _cache_in(directory: str, process: int) -> core.Cache:
    """The child of a fork has its own, since a thread that it lacks may hold the parent's lock."""
    return core.Cache(directory)
