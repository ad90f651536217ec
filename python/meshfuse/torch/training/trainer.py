"""The trainer: runs the steps of `kinds` over a `state`, and counts them."""

from __future__ import annotations

import itertools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch

from ...builder.settings import TrainingProgram, training_settings
from ...checkpoint import Checkpoint, save_checkpoint
from ...checks import check_amount, check_integer
from ...errors import ArgumentError, CompileWarning, DoesNotFitError, FileError
from ...executable import Executable
from ...host import TensorLike
from ...mesh import Mesh, Sharding
from ...optimizers import Optimizer
from ...plan.arguments import Size, to_limit
from ...plan.clusters import ClusterLike
from ...plan.plans import Plan, PlanLike
from ...plan.strategies import Strategy
from ...platform import Target, platform_of, process_index
from ...profiles import Profile
from .. import model
from ..calls import split_example
from ..checkpoints import CheckpointLike
from ..convert import for_devices
from ..planning import Request, choose, require_fit
from ..stages import BatchDims, Pipeline, StagesLike
from ..tensors import ModuleTensors
from ..tracing import Traced
from .history import History
from .kinds import Compilation, Kinds
from .program import LEARNING_RATE, SCALE, Program
from .progress import Progress, StepProfile
from .rebalance import Rebalancing, check_thresholds, propose, require_stages
from .source import RANDOM_KEY, Recipe, match_no_decay, random_key, to_compute_dtype
from .state import State

_REPLANNED = "stages", "microbatches", "schedule", "recompute"
_MOST = (1 << 63) - 1


class Trainer:
    """Trains a module whose call returns its loss. The module itself is never changed.

    `stages` lists the names of each stage's modules, and its mesh. Shardings, `target`,
    `checkpoint`, the arguments from `mesh` on, and `options` are as for `compile`. A plan also
    gives the stages, micro-batches, schedule, recomputation and ZeRO, and a strategy keeps those
    that differ from their defaults. docs/trainer.md explains the rest.
    """

    def __init__(
        self,
        module: Callable[..., Any] | Traced,
        example_inputs: Any,
        example_kwargs: Mapping[str, Any] | None = None,
        *,
        optimizer: Optimizer,
        stages: StagesLike | None = None,
        microbatches: int = 1,
        schedule: object = "1f1b",
        recompute: bool | Sequence[int] = False,
        batch_dims: BatchDims | None = None,
        in_shardings: Any = None,
        param_shardings: Mapping[str, Sharding] | None = None,
        clip_norm: float | None = None,
        no_decay: str | Sequence[str] = (),
        zero: int = 0,
        data_axis: str = "dp",
        compute_dtype: torch.dtype | str | None = None,
        seed: int = 0,
        target: Target = "cpu",
        checkpoint: CheckpointLike | None = None,
        mesh: Mesh | None = None,
        strategy: Strategy | None = None,
        plan: PlanLike | None = None,
        memory_limit: Size | None = None,
        min_shard_size: Size | None = None,
        cluster: ClusterLike | None = None,
        search_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        training_settings(optimizer, "step", clip_norm, zero, data_axis)
        request = Request(
            mesh, strategy, plan, memory_limit, min_shard_size, cluster, search_options
        )
        platform = platform_of(target)
        training: dict[str, Any]
        training = {"optimizer": optimizer, "clip_norm": clip_norm, "data_axis": data_axis}
        self._memory_limit = to_limit(memory_limit)
        self._traced = module if isinstance(module, Traced) else Traced(module)
        self._lock = threading.RLock()
        self._history = History(
            optimizer=str(optimizer.settings()["optimizer"]),
            lr=check_amount("lr", optimizer.lr),
            seed=check_integer("seed", seed, -_MOST - 1, 2 * _MOST + 1),
        )
        self._gradient_norm: float | None = None

        self.plan: Plan | None = None
        """What a strategy has chosen, or the plan that was given, until `replan` leaves it."""
        layout = model.Arrangement(
            in_shardings, param_shardings, stages, microbatches, schedule, recompute, zero
        )
        if request.is_made:
            step = model.Model(
                self._traced,
                example_inputs,
                example_kwargs,
                in_shardings=in_shardings,
                param_shardings=param_shardings,
                batch_dims=batch_dims,
                no_decay=no_decay,
                compute_dtype=compute_dtype,
                **training,
            )
            self.plan, layout, options = choose(step, request, layout, platform, options)

        owner = self._traced.owner
        self._layout = {name: getattr(layout, name) for name in _REPLANNED}
        self._layout["batch_dims"] = batch_dims
        pipeline = Pipeline(owner, **self._layout)
        tensors = ModuleTensors(owner, pipeline.match_shardings(layout.param_shardings), checkpoint)
        call = self._traced.describe(*split_example(example_inputs, example_kwargs))
        self._state = State(tensors, platform)
        recipe = Recipe(
            tensors.by_name,
            pipeline,
            call.name_shardings(layout.in_shardings),
            match_no_decay(owner, no_decay),
            data_axis,
            to_compute_dtype(compute_dtype),
        )
        compilation = Compilation(platform, training | {"zero": layout.zero}, options)
        self._kinds = Kinds(self._traced, call, recipe, compilation, self._state)
        self._compile_step()
        if platform.target == "cpu":
            self._bind("step")

    @property
    def lr(self) -> float:
        """The learning rate. Setting it compiles nothing."""
        return self._history.lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._history.lr = check_amount("lr", value)

    @property
    def steps(self) -> int:
        """How often the weights have been updated, also before the checkpoint that was loaded."""
        return self._history.steps

    @property
    def gradient_norm(self) -> float | None:
        """The norm of all gradients of the last update, before clipping. It needs `clip_norm`."""
        return self._gradient_norm

    @property
    def executable(self) -> Executable:
        """The step for the latest kind of batch."""
        with self._lock:
            return self._compile_step().executable

    @property
    def report(self) -> dict[str, Any]:
        """The report of `executable`."""
        return self.executable.report

    def step(self, /, *args: Any, **kwargs: Any) -> float:
        """Updates the weights by the gradients of one batch, and gives its loss from before."""
        with self._lock:
            program, given = self._prepare("step", args, kwargs)
            return self._finish_step(program, program.run(given))

    def profile(self, /, *args: Any, **kwargs: Any) -> StepProfile:
        """Takes a step as `step` does, and says where its time went."""
        with self._lock:
            program, given = self._prepare("step", args, kwargs)
            results, profile = program.run(given, program.executable.profile)
            loss = self._finish_step(program, results)
            return StepProfile(profile, loss, self._kinds.latest.source.examples)

    def accumulate(self, /, *args: Any, **kwargs: Any) -> float:
        """Adds the gradients of one batch to those so far, and gives its loss."""
        with self._lock:
            program, given = self._prepare("accumulate", args, kwargs)
            results = program.run(given)
            self._history.has_gradients = self._history.has_unapplied = True
            return self._finish_call(program, results)

    def apply(self, scale: float = 1) -> None:
        """Updates the weights by the accumulated gradients times `scale`, and keeps those."""
        with self._lock:
            given = {LEARNING_RATE: np.array(self.lr, np.float32)}
            given[SCALE] = np.array(check_amount("scale", scale), np.float32)
            self._require_gradients()
            program = self._bind("apply")
            self._finish_update(program, program.run(given))
            self._history.has_unapplied = False

    def zero_grad(self) -> None:
        """Forgets the accumulated gradients."""
        with self._lock:
            if self._history.has_gradients:
                self._state.zero_gradients()
            self._history.has_gradients = self._history.has_unapplied = False

    def gradients(self) -> dict[str, torch.Tensor]:
        """Whole copies of the accumulated gradients, by the names of `named_parameters`."""
        with self._lock:
            self._require_gradients()
            return self._state.gradients(self._trained())

    def replan(self, **layout: Any) -> None:
        """Goes on under other `stages`, `microbatches`, `schedule`, `recompute` or `batch_dims`.

        The state moves by resharding. If the new step does not compile, or is above the
        `memory_limit`, nothing changes.
        """
        for name in layout.keys() - self._layout.keys():
            raise ArgumentError(f"replan takes {', '.join(self._layout)}, but not '{name}'")
        with self._lock:
            layout, compilation = self._layout | layout, self._kinds.compilation
            pipeline = Pipeline(self._traced.owner, **layout)
            if layout["stages"] != self._layout["stages"]:
                # All that the compiler is told of a plan is its stages.
                compilation = compilation.without_plan()
            kinds = self._kinds.under(pipeline, compilation)
            kinds.compile(kinds.latest, "step")
            if self._memory_limit:
                require_fit(kinds.compile(kinds.first, "step").executable, self._memory_limit)
            self._layout, self._kinds, self.plan = layout, kinds, None
            self._bind("step")

    def rebalance(
        self, profile: Profile, threshold: float | None = 1.2, memory_threshold: float | None = None
    ) -> Rebalancing | None:
        """Moves layers between stages, if in `profile` the slowest takes more than `threshold`
        times as long as the mean, or the fullest holds more than `memory_threshold` times as much.

        Gives the new stages, or None if they stay. Where only the `memory_limit` keeps them, a
        CompileWarning says so.
        """
        if not isinstance(profile, Profile):
            raise ArgumentError(f"rebalance takes what profile() gave, not {profile!r}")
        thresholds = check_thresholds(threshold, memory_threshold)
        with self._lock:
            pipeline, graph = self._kinds.recipe.pipeline, self._kinds.latest.graph
            change = propose(self._traced.owner, pipeline, graph, profile, thresholds)
            if change is None:
                return None
            try:
                self.replan(stages=change.stages)
            except DoesNotFitError as error:
                message = f"the stages stay unbalanced, since with better ones {error}"
                warnings.warn(message, CompileWarning, stacklevel=2)
                return None
            return change

    def fit(
        self,
        batches: Iterable[Any],
        steps: int | None = None,
        *,
        lr: Callable[[int], float] | None = None,
        save_to: str | os.PathLike[str] | None = None,
        save_every: int | None = None,
        progress: bool | None = None,
        rebalance_every: int | None = None,
    ) -> list[float]:
        """Takes a step for each batch, or for the first `steps` of them, and gives the losses.

        A batch has the form of `example_inputs`. `lr` gives the learning rate from `self.steps`.
        `save_to` gets a checkpoint at the end, and whenever `save_every` divides `self.steps`.
        The progress line appears on long runs, or as `progress` says. Whenever `rebalance_every`
        divides `self.steps`, that step is profiled and given to `rebalance`.
        """
        if save_every is not None:
            check_integer("save_every", save_every, 1, _MOST)
            if not save_to:
                raise ArgumentError("save_every needs a folder in save_to")
        if rebalance_every is not None:
            check_integer("rebalance_every", rebalance_every, 1, _MOST)
            require_stages(self._kinds.recipe.pipeline)
        limits = [] if steps is None else [check_integer("steps", steps, 0, _MOST)]
        total = min([*limits, len(batches)] if isinstance(batches, Sized) else limits, default=None)
        line = Progress(total, progress if process_index() == 0 else False)
        losses, saved = [], self.steps
        try:
            for batch in itertools.islice(batches, steps):
                if lr is not None:
                    self.lr = lr(self.steps)
                args, kwargs = split_example(batch, None)
                if rebalance_every and (self.steps + 1) % rebalance_every == 0:
                    profile = self.profile(*args, **kwargs)
                    losses.append(profile.loss)
                    self.rebalance(profile)
                else:
                    losses.append(self.step(*args, **kwargs))
                line.update(losses[-1], self._kinds.latest.source.examples)
                if save_to and save_every and self.steps % save_every == 0:
                    self.save(save_to)
                    saved = self.steps
        finally:
            line.finish()
        if save_to and saved != self.steps:
            self.save(save_to)
        return losses

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Whole copies of the parameters and buffers, for the module's `load_state_dict`."""
        with self._lock:
            return self._state.state_dict()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes all that `load` needs to go on. A failed save leaves the previous one whole."""
        with self._lock:
            self._bind("step")
            arrays = self._state.to_save(self._trained() if self._history.has_gradients else [])
            save_checkpoint(folder, arrays, self._history.to_metadata())

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Goes on from what `save` wrote, under any layout."""
        checkpoint = Checkpoint(folder)
        saved = History.from_metadata(checkpoint.metadata)
        if saved is None:
            raise FileError(
                f"{folder}: no Trainer saved this; for weights alone, make one with checkpoint="
            )
        if saved.optimizer != (own := self._history.optimizer):
            raise FileError(f"{folder} holds the state of {saved.optimizer}, and not of {own}")
        with self._lock:
            gradients = self._trained() if saved.has_gradients else []
            self._state.load(checkpoint, self._compile_step().stored, gradients)
            self._history, self._gradient_norm = saved, None
            self._bind("step")

    def _compile_step(self) -> Program:
        return self._kinds.compile(self._kinds.latest, "step")

    def _bind(self, name: TrainingProgram) -> Program:
        return self._kinds.bind(self._kinds.latest, name)

    def _trained(self) -> list[str]:
        return list(self._kinds.first.source.trainable)

    def _require_gradients(self) -> None:
        if not self._history.has_gradients:
            raise ArgumentError("there are no gradients: call accumulate() first")

    def _prepare(
        self, name: TrainingProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Program, dict[str, TensorLike]]:
        """The bound program for a batch, and what a run of it is given."""
        if name == "step" and self._history.has_unapplied:
            raise ArgumentError(
                "step() would leave out the accumulated gradients: call apply() or zero_grad()"
            )
        call = self._traced.describe(args, kwargs)
        kind, tensors = self._kinds.of(call), list(map(for_devices, call.tensors))
        for labels in kind.labels:
            labels.check(tensors)
        program, self._kinds.latest = self._kinds.bind(kind, name), kind
        given: dict[str, TensorLike] = dict(zip(kind.source.inputs, tensors, strict=True))
        given[LEARNING_RATE] = np.array(self.lr, np.float32)
        if program.takes(RANDOM_KEY):
            key = random_key(self._history.seed, self._history.calls)
            given[RANDOM_KEY] = np.array(key, np.int64)
        return program, given

    def _finish_call(self, program: Program, results: Any) -> float:
        self._history.calls += 1
        loss = program.read(results, "loss")
        assert loss is not None
        return loss

    def _finish_update(self, program: Program, results: Any) -> None:
        self._history.steps += 1
        self._gradient_norm = program.read(results, "gradient_norm")

    def _finish_step(self, program: Program, results: Any) -> float:
        self._finish_update(program, results)
        return self._finish_call(program, results)
