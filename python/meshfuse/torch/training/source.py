"""Builds the program of a loss, which the compiler then differentiates and gives an optimiser."""

from __future__ import annotations

import dataclasses
import fnmatch
import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from ...builder import Builder, DType, Value
from ...errors import ArgumentError, CompileError
from ...mesh import Sharding
from .. import aten
from ..calls import Call
from ..names import group_tied, named_tensors, suggest
from ..program import argument_name, count_examples, declare_inputs, translate_graph
from ..stages import Pipeline, Placement
from ..storage import Stored
from ..tracing import Graph

RANDOM_KEY = "random.key"
# Odd, so that no two ops of a call get the same key, and large, so that near keys stay apart.
_KEY_STRIDE = 0x1E3779B97F4A7C15


def random_key(seed: int, calls: int) -> int:
    """The value of the argument `RANDOM_KEY` for the forward pass after `calls` others."""
    digest = hashlib.blake2b(f"{seed} {calls}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def match_no_decay(module: torch.nn.Module, patterns: str | Sequence[str]) -> frozenset[str]:
    """The first name of each tensor that a pattern matches under any of its names."""
    if not isinstance(patterns, Iterable):
        raise ArgumentError(f"no_decay must be a pattern or a list of them, not {patterns!r}")
    tensors = named_tensors(module)
    matched = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        names = [name for name in tensors if fnmatch.fnmatchcase(name, str(pattern))]
        if not names:
            raise ArgumentError(
                f"the pattern '{pattern}' of no_decay matches no parameter; "
                + suggest(str(pattern), tensors)
            )
        matched.update(names)
    return frozenset(names[0] for names, _ in group_tied(tensors) if matched.intersection(names))


def to_compute_dtype(dtype: torch.dtype | str | None) -> torch.dtype | None:
    if dtype in (None, torch.float32, "f32"):
        return None
    if dtype in (torch.bfloat16, "bf16"):
        return torch.bfloat16
    raise ArgumentError(f"compute_dtype must be torch.bfloat16 or None, not {dtype!r}")


@dataclasses.dataclass(frozen=True)
class Source:
    """A loss for one kind of call. The step and its two halves all compile from `builder`."""

    builder: Builder
    inputs: list[str]
    """The argument for each tensor of the call."""
    trainable: dict[str, DType]
    examples: int
    """The size of the batch."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What all sources of one trainer have in common."""

    tensors: Mapping[str, Stored]
    pipeline: Pipeline
    in_shardings: Mapping[str, Any]
    no_decay: frozenset[str]
    data_axis: str
    compute_dtype: torch.dtype | None

    def build(self, graph: Graph, call: Call, *, is_example: bool) -> Source:
        _check_trainable(graph)
        placement = self.pipeline.place(graph)
        batch_dims = self.pipeline.find_batch_dims(graph.inputs)
        shardings = placement.in_shardings(call, self.in_shardings)
        if not any(shardings):
            shardings = self._split_batch(graph, placement, batch_dims)
        examples, builder = count_examples(graph, batch_dims), Builder()
        self.pipeline.declare(builder, None if is_example else examples)
        values = declare_inputs(builder, graph, shardings, batch_dims, self.tensors)
        inputs = [argument_name(x.name, self.tensors) for x in graph.inputs]
        for name in graph.reads:
            values[name] = self._declare(builder, graph, placement, name)
        results = dict(translate_graph(builder, graph, placement, values, _Keys(builder)))
        loss = results.pop(None)
        builder.result(loss.reshape(()).astype(loss.dtype.widened), name="loss")
        for buffer, value in results.items():
            builder.update(values[buffer], value.astype(values[buffer].dtype))
        trainable = {name: values[name].dtype for name in graph.reads if name in graph.trainable}
        return Source(builder, inputs, trainable, examples)

    def _split_batch(
        self, graph: Graph, placement: Placement, batch_dims: Sequence[int | None]
    ) -> list[Sharding | None]:
        """The batch goes over the data axis of each stage that has one."""
        shardings: list[Sharding | None] = []
        for index, (x, batch) in enumerate(zip(graph.inputs, batch_dims, strict=True)):
            mesh = placement.mesh_of(index)
            if mesh is None or batch is None or self.data_axis not in mesh.axes:
                shardings.append(None)
            else:
                axes = [self.data_axis if dim == batch else None for dim in range(len(x.shape))]
                shardings.append(mesh.shard(*axes))
        return shardings

    def _declare(self, builder: Builder, graph: Graph, placement: Placement, name: str) -> Value:
        stored = self.tensors[name]
        sharding, dtype = placement.carry(name, stored.wanted), aten.element_type(stored.dtype)
        if name in graph.writes:
            return builder.state(name, stored.shape, dtype, sharding, any_layout=True)
        trainable = name in graph.trainable
        if trainable and dtype == DType.F32 and _is_only_cast(graph, name, self.compute_dtype):
            dtype = aten.element_type(self.compute_dtype)
        no_decay = trainable and name in self.no_decay
        kind = {"any_layout": True, "trainable": trainable, "no_decay": no_decay}
        return builder.weight(name, stored.shape, dtype, sharding, **kind)


class _Keys:
    """Gives each random op a key of its own. The first declares the argument."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._count = builder, itertools.count()
        self._key: Value | None = None

    def __call__(self) -> Value:
        if self._key is None:
            self._key = self._builder.argument(RANDOM_KEY, (), DType.I64)
        return self._key + next(self._count) * _KEY_STRIDE % (1 << 63)


def _check_trainable(graph: Graph) -> None:
    for index in graph.mutated_inputs:
        raise CompileError(f"the module changes its input '{graph.inputs[index].name}': clone it")
    for name in graph.trainable.intersection(graph.writes):
        raise CompileError(f"the module changes '{name}', which is trained")
    if graph.trainable.isdisjoint(graph.reads):
        raise ArgumentError("the loss depends on no parameter that requires a gradient")


def _is_only_cast(graph: Graph, name: str, dtype: torch.dtype | None) -> bool:
    """Whether the graph reads a parameter only in `dtype`, so that it can be stored so."""
    return dtype is not None and all(
        user.target is torch.ops.aten._to_copy.default and user.meta["val"].dtype == dtype
        for user in graph.readers[name]
    )
