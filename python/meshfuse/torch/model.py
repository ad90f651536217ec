"""A module's program without its values: what the planner is given."""

from __future__ import annotations

import dataclasses
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..builder import Builder
from ..builder.settings import training_settings
from ..errors import ArgumentError, PlanError
from ..mesh import Sharding
from ..native import core, native_path
from ..optimizers import Optimizer
from ..plan import Plan
from .calls import split_example
from .names import group_tied, match_patterns, named_tensors
from .program import argument_name, build_program
from .stages import BatchDims, Pipeline, StagesLike
from .storage import Stored
from .tracing import Traced, Training
from .training.source import Recipe, match_no_decay, to_compute_dtype


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """Where a module runs, as the arguments of `compile` and `Trainer` say it."""

    in_shardings: Any = None
    param_shardings: Mapping[str, Sharding] | None = None
    stages: StagesLike | None = None
    microbatches: int = 1
    schedule: object = "1f1b"
    recompute: bool | Sequence[int] = False
    zero: int = 0

    def pipeline(
        self, module: torch.nn.Module, batch_dims: BatchDims | None, *, trains: bool
    ) -> Pipeline:
        schedule = self.schedule if trains or self.schedule != "1f1b" else "forward"
        settings = self.stages, self.microbatches, schedule, self.recompute
        return Pipeline(module, *settings, batch_dims)


def _find_sharding(plan: Plan, name: str, rank: int) -> Sharding | None:
    _, sharding, mesh = plan.tensors.get(name, (0, None, None))
    return sharding or (mesh.replicated(rank) if mesh else None)


class Model:
    """A function or module, for `mf.plan`. Its tensors and inputs may be on the meta device.

    With an `optimizer` it is a training step, and takes the arguments of `Trainer`; otherwise those
    of `compile`. Every plan keeps the shardings that are given here.
    """

    def __init__(
        self,
        function: Callable[..., Any] | Traced,
        example_inputs: Any,
        example_kwargs: Mapping[str, Any] | None = None,
        *,
        in_shardings: Any = None,
        out_shardings: Any = None,
        param_shardings: Mapping[str, Sharding] | None = None,
        batch_dims: BatchDims | None = None,
        optimizer: Optimizer | None = None,
        clip_norm: float | None = None,
        no_decay: str | Sequence[str] = (),
        data_axis: str = "dp",
        compute_dtype: torch.dtype | str | None = None,
    ) -> None:
        if optimizer is not None:
            training_settings(optimizer, "step", clip_norm, 0, data_axis)
            if out_shardings is not None:
                raise ArgumentError("a training step gives only its loss: leave out out_shardings")
        elif clip_norm is not None or no_decay or compute_dtype is not None:
            raise ArgumentError("clip_norm, no_decay and compute_dtype need an optimizer")
        traced = function if isinstance(function, Traced) else Traced(function)
        self.description = getattr(traced.function, "__name__", type(traced.function).__name__)
        self._owner, self._tensors = traced.owner, named_tensors(traced.owner)
        self._call = traced.describe(*split_example(example_inputs, example_kwargs))
        self._pinned_inputs = self._call.spread(self._call.name_shardings(in_shardings))
        self._pinned = match_patterns(param_shardings, self._tensors)
        self._out_shardings, self._batch_dims = out_shardings, batch_dims
        self._optimizer, self._clip_norm, self._data_axis = optimizer, clip_norm, data_axis
        self._no_decay = match_no_decay(self._owner, no_decay)
        self._compute_dtype = to_compute_dtype(compute_dtype)
        training = None if optimizer is None else Training(self._compute_dtype)
        self._graph = traced.graph(self._call, training)
        unplanned = Arrangement(in_shardings, param_shardings)
        self._text = self.build(unplanned, names_batch=True).text()

    @property
    def trains(self) -> bool:
        return self._optimizer is not None

    @property
    def aliases(self) -> dict[str, str]:
        """For each name of a tensor that the program reads, its name in the program."""
        reads, groups = set(self._graph.reads), group_tied(self._tensors)
        return {name: names[0] for names, _ in groups if names[0] in reads for name in names}

    def text(self) -> str:
        """The program as IR."""
        return self._text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the IR, for meshfuse-plan and meshfuse-compile."""
        core.write_file(native_path(path), self._text)

    def arrange(self, plan: Plan) -> Arrangement:
        """The arguments that lay the module out as `plan` lays out its program."""
        plan.apply(self)  # Refuses a plan for another model, or one against the pins.
        inputs = [
            pinned or _find_sharding(plan, argument_name(x.name, self._tensors), len(x.shape))
            for x, pinned in zip(self._graph.inputs, self._pinned_inputs, strict=True)
        ]
        stored = {
            name: self._pinned.get(name) or _find_sharding(plan, name, self._tensors[name].dim())
            for name in self._graph.reads
        }
        return Arrangement(
            self._call.nest(inputs),
            {glob.escape(name): sharding for name, sharding in stored.items() if sharding},
            self._name_stages(plan) if len(plan.stages) > 1 else None,
            plan.microbatches,
            plan.schedule,
            plan.recompute,
            plan.zero,
        )

    def _name_stages(self, plan: Plan) -> StagesLike:
        names: list[list[str]] = [[] for _ in plan.stages]
        for name, (stage, _, mesh) in plan.tensors.items():
            if mesh not in (None, plan.stages[stage]):
                raise PlanError(
                    f"the plan gives '{name}' a mesh of its own, but in a module's pipeline each "
                    "tensor lies on its stage's mesh"
                )
            if name in self._tensors:
                names[stage].append(glob.escape(name))
        return list(zip(names, plan.stages, strict=True))

    def build(self, arrangement: Arrangement, *, names_batch: bool = False) -> Builder:
        """The program that `compile` or `Trainer` builds from `arrangement`."""
        graph, call = self._graph, self._call
        pipeline = arrangement.pipeline(self._owner, self._batch_dims, trains=self.trains)
        tensors = self._stand_ins(pipeline.match_shardings(arrangement.param_shardings))
        named = call.name_shardings(arrangement.in_shardings)
        if self._optimizer is None:
            placement = pipeline.place(graph)
            inputs = placement.in_shardings(call, named)
            outputs = graph.output.spread(self._out_shardings, "out_shardings")
            return build_program(
                graph, placement, tensors, inputs, outputs, names_batch=names_batch
            )
        axis = self._data_axis
        recipe = Recipe(tensors, pipeline, named, self._no_decay, axis, self._compute_dtype)
        builder = recipe.build(graph, call, is_example=True).builder
        zero = arrangement.zero
        builder.train(self._optimizer, clip_norm=self._clip_norm, zero=zero, data_axis=axis)
        return builder

    def _stand_ins(self, shardings: Mapping[str, Sharding]) -> dict[str, Stored]:
        tensors = {name: Stored(x, shardings.get(name)) for name, x in self._tensors.items()}
        for name in self._graph.writes:
            tensors[name].is_state = True
        return tensors
