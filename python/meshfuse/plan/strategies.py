"""Plans that follow a fixed rule. docs/plans.md has an example of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ..checks import check_integer
from ..errors import ArgumentError
from ..mesh import Axes, Mesh, Sharding
from ..native import core
from ..sources import ProgramLike
from .arguments import MOST, Size, to_bytes
from .models import read_model
from .plans import Plan, list_patterns

Strategy: TypeAlias = str | Mapping[str, str | Sharding | Sequence[Axes]]


def fixed(
    model: ProgramLike,
    strategy: Strategy,
    devices: int | Mesh,
    *,
    min_shard_size: Size = 0,
    microbatches: int = 1,
) -> Plan:
    """The plan "replicated", "row-wise", "column-wise", "tensor-wise" or "layer-wise".

    A dict gives patterns of names one of the first four, or the axes of each dimension. The first
    that matches counts, and other weights are replicated. So is a weight that would have a shard
    below `min_shard_size`, unless its axes are given.

    A mesh's axis "dp" splits the batch. The others split weights, and if there is no other, "dp"
    does both. Without "dp", "replicated" splits the batch over all axes. A count of devices is the
    axis "tp", or "dp" for "replicated".
    """
    rules: list[tuple[str, str | list[list[str]]]] = []
    if isinstance(strategy, Mapping):
        for pattern, rule in strategy.items():
            if isinstance(rule, str):
                rules.append((str(pattern), rule))
            else:
                rules += list_patterns({pattern: rule})
        strategy = "custom"
    elif not isinstance(strategy, str):
        raise ArgumentError(f"a strategy is a name or a dict by pattern, not {strategy!r}")
    handle = core.plan_strategy(
        read_model(model),
        strategy,
        rules,
        (list(devices.axes.items()), devices.devices)
        if isinstance(devices, Mesh)
        else check_integer("devices", devices, 1, MOST),
        to_bytes("min_shard_size", min_shard_size),
        check_integer("microbatches", microbatches, 1, MOST),
    )
    return Plan._wrap(handle)
