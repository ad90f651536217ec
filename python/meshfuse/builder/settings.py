"""The module's attributes that make a program a training step or a pipeline."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, get_args

from ..checks import check_amount, check_integer
from ..errors import ArgumentError
from ..mesh import Mesh
from ..optimizers import Optimizer

Setting: TypeAlias = "str | bool | int | float | Mesh | Sequence[Setting]"
Settings: TypeAlias = Mapping[str, Setting]
TrainingProgram = Literal["step", "accumulate", "apply"]

_MOST_MICROBATCHES = 1 << 16
# No finite norm in f32 is larger, so this measures the norm and clips nothing.
_LARGEST_NORM = 3e38


def training_settings(
    optimizer: Optimizer,
    program: TrainingProgram,
    clip_norm: float | None,
    zero: int,
    data_axis: str,
) -> Settings:
    if not isinstance(optimizer, Optimizer):
        raise ArgumentError(f"the optimizer must be an mf.SGD or an mf.AdamW, not {optimizer!r}")
    if program not in get_args(TrainingProgram):
        raise ArgumentError(f"the program {program!r} is not one of {get_args(TrainingProgram)}")
    if not isinstance(data_axis, str):
        raise ArgumentError(f"data_axis must be the name of an axis, not {data_axis!r}")
    if clip_norm == 0:
        raise ArgumentError("clip_norm must be positive; None means no clipping")
    clip_norm = _LARGEST_NORM if clip_norm == math.inf else clip_norm
    return {
        "program": program,
        **optimizer.settings(),
        "clip_norm": 0.0 if clip_norm is None else check_amount("clip_norm", clip_norm),
        # A level in the program is a pin for the planner's search, so the default is left unsaid.
        **({"zero": level} if (level := check_integer("zero", zero, 0, 3)) else {}),
        "data_axis": data_axis,
    }


def pipeline_settings(
    stages: Sequence[Mesh], microbatches: int, schedule: object, recompute: bool | Sequence[int]
) -> Settings:
    if not isinstance(stages, Sequence) or not all(isinstance(mesh, Mesh) for mesh in stages):
        raise ArgumentError(f"the stages must be a list of meshes, not {stages!r}")
    count = max(len(stages), 1)
    if isinstance(recompute, bool):
        recompute = range(count if recompute else 0)
    if not isinstance(recompute, Sequence):
        raise ArgumentError(f"recompute must be True, False or a list of stages, not {recompute!r}")
    return {
        "stages": list(stages),
        "microbatches": check_integer("microbatches", microbatches, 1, _MOST_MICROBATCHES),
        "schedule": str(schedule),
        "recompute": [check_integer("a stage to recompute", x, 0, count - 1) for x in recompute],
    }
