"""Builds the program of an exported graph.

Its arguments are the inputs, and then the module's tensors. Its results are the outputs, then the
inputs that it changes, and then the state.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from ..builder import Builder, Value
from ..mesh import Sharding
from . import aten
from .convert import numpy_dtype
from .storage import Stored
from .tracing import Graph


def build_program(
    graph: Graph,
    tensors: Mapping[str, Stored],
    in_shardings: Sequence[Sharding | None],
    out_shardings: Sequence[Sharding | None],
) -> Builder:
    builder = Builder()
    values: dict[int | str | None, Value] = {}
    for index, (name, shape, dtype) in enumerate(graph.inputs):
        declare = builder.state if index in graph.mutated_inputs else builder.argument
        name = f"input.{name}" if name in tensors else name
        values[index] = declare(name, shape, aten.element_type(dtype), in_shardings[index])
    for name in graph.reads:
        values[name] = _declare_stored(builder, name, tensors[name])

    operands = [
        aten.constant(builder, source) if isinstance(source, torch.Tensor) else values.get(source)
        for source in graph.sources
    ]
    results = list(
        zip(graph.targets, aten.translate(graph.exported, builder, operands), strict=True)
    )
    outputs = [value for target, value in results if target is None]
    for value, sharding in zip(outputs, out_shardings, strict=True):
        builder.result(value, sharding)
    # State that another program changes passes through this one.
    new_values = values | dict(results)
    state: list[int | str] = [
        *graph.mutated_inputs,
        *(x for x in graph.reads if tensors[x].is_state),
    ]
    for key in state:
        builder.update(values[key], new_values[key].astype(values[key].dtype))
    return builder


def _declare_stored(builder: Builder, name: str, stored: Stored) -> Value:
    declare = builder.state if stored.is_state else builder.weight
    sharding, any_layout = stored.layout()
    dtype = numpy_dtype(stored.dtype, f"'{name}'")
    return declare(name, stored.shape, dtype, sharding, any_layout=any_layout)
