"""A trainer's programs: a step and its two halves for each kind of batch, compiled on demand."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from ...builder.settings import TrainingProgram
from ...compiler import compile
from ...errors import ArgumentError
from ...platform import Platform
from ..calls import Call
from ..stages import Pipeline
from ..tracing import Graph, Traced, Training
from .labels import Labels, find_labels
from .program import LEARNING_RATE, SCALE, Program
from .source import RANDOM_KEY, Recipe, Source
from .state import State


@dataclasses.dataclass(frozen=True)
class Compilation:
    """How a source becomes an executable."""

    platform: Platform
    training: Mapping[str, Any]
    """The keyword arguments of `Builder.train`."""
    options: Mapping[str, Any]
    """Those of `meshfuse.compile`."""

    def without_plan(self) -> Compilation:
        options = {name: value for name, value in self.options.items() if name != "plan"}
        return dataclasses.replace(self, options=options)


class Kind(NamedTuple):
    """What has been built for one kind of batch."""

    key: Hashable
    call: Call
    graph: Graph
    labels: list[Labels]
    source: Source
    programs: dict[TrainingProgram, Program]


class Kinds:
    """The kinds of batch so far, under one pipeline and over one state."""

    def __init__(
        self, traced: Traced, example: Call, recipe: Recipe, compilation: Compilation, state: State
    ) -> None:
        self.recipe, self.compilation = recipe, compilation
        self._traced, self._state = traced, state
        self._kinds: dict[Hashable, Kind] = {}
        self._written: set[str] = set()
        """The buffers that some kind changes, and another may take for weights."""
        self._last_bound: Program | None = None
        self.latest = self.of(example)
        """The kind of the latest batch, which the trainer sets."""

    @property
    def first(self) -> Kind:
        """That of the example."""
        return next(iter(self._kinds.values()))

    def of(self, call: Call) -> Kind:
        """The kind of `call`. A new one is exported, and not yet compiled."""
        key = self._traced.training_key(call)
        if kind := self._kinds.get(key):
            return kind
        graph = self._traced.graph(call, Training(self.recipe.compute_dtype))
        self._state.tensors.require(graph.reads)
        source = self.recipe.build(graph, call, is_example=not self._kinds)
        # The optimiser counts its steps once for all parameters, so all take part in each.
        first = self.first.source if self._kinds else source
        for name, _ in sorted(source.trainable.items() ^ first.trainable.items()):
            raise ArgumentError(
                f"this call would train '{name}' otherwise than the example does: a Trainer's "
                "parameters cannot be frozen or unfrozen, and each batch must reach the same ones"
            )
        self._written.update(graph.writes)
        self._kinds[key] = Kind(key, call, graph, find_labels(graph), source, {})
        return self._kinds[key]

    def compile(self, kind: Kind, name: TrainingProgram) -> Program:
        """The program `name` for `kind`. This needs no device, and moves no state."""
        if name not in kind.programs:
            builder, how = kind.source.builder, self.compilation
            builder.train(program=name, **how.training)
            executable = compile(builder, how.platform, **how.options)
            given = {*kind.source.inputs, RANDOM_KEY, LEARNING_RATE, SCALE}
            kind.programs[name] = Program(executable, self._state, given)
        return kind.programs[name]

    def bind(self, kind: Kind, name: TrainingProgram) -> Program:
        """As `compile`, but the state is then laid out for the program, which is ready to run."""
        program = self.compile(kind, name)
        program.bind(() if program is self._last_bound else self._written)
        self._last_bound = program
        return program

    def under(self, pipeline: Pipeline, compilation: Compilation) -> Kinds:
        """The same kinds over the same state, with new sources and no programs yet."""
        other = copy.copy(self)
        other.recipe = dataclasses.replace(self.recipe, pipeline=pipeline)
        other.compilation, other._kinds, other._last_bound = compilation, {}, None
        for key, kind in self._kinds.items():
            source = other.recipe.build(kind.graph, kind.call, is_example=kind is self.first)
            other._kinds[key] = kind._replace(source=source, programs={})
        other.latest = other._kinds[self.latest.key]
        return other
