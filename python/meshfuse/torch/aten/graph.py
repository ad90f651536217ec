"""Walks an exported graph, and hands each node that an output needs to its translation."""

from __future__ import annotations

import contextlib
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.fx import Node

from ...builder import Builder, Value
from ...errors import ArgumentError, CompileError, Error
from .registry import TRANSLATIONS, Call, Refused
from .sources import keeping_lines_of_blocks, source_line
from .tensors import constant, element_type

# They say where and how a tensor is stored. `dtype` is here since the node's own type repeats it.
_IGNORED_KEYWORDS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}

# PyTorch can decompose these too, but does so only on request.
_ALSO_DECOMPOSED = (
    "_adaptive_avg_pool2d",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "grid_sampler_2d",
    "upsample_bilinear2d",
    "upsample_nearest2d",
)


class UnsupportedOpsError(CompileError):
    """A model uses ops that have no translation.

    `ops` has each one's name, the reason if the op itself is known, and "file:line".
    """

    def __init__(self, ops: Sequence[tuple[str, str, str]]) -> None:
        super().__init__(ops)
        self.ops = list(ops)

    def __str__(self) -> str:
        lines = [
            f"  {place}: {name}" + (f": {why}" if why else "") for name, why, place in self.ops
        ]
        return "\n".join(["the model uses ops that meshfuse does not support:", *lines])


def decompose(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """The program that `translate` takes: without mutation or wrappers such as autocast, and with
    PyTorch's decompositions in place of the ops that have no translation."""
    table = torch.export.default_decompositions().materialize()
    table |= get_decompositions([getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED])
    with warnings.catch_warnings(), keeping_lines_of_blocks(program.graph_module):
        # PyTorch uses its own deprecated class here.
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        return program.run_decompositions(
            {op: rule for op, rule in table.items() if op not in TRANSLATIONS}
        )


def translate(
    program: torch.export.ExportedProgram | torch.fx.GraphModule,
    builder: Builder,
    inputs: Sequence[Any],
    stages: Mapping[Node, int] | None = None,
    next_key: Callable[[], Value] | None = None,
) -> list[Any]:
    """The graph's outputs in order, new values of buffers included, from a program of `decompose`.

    `inputs` has a Value for each placeholder, or anything for one that is not a tensor. An output
    that is not a tensor comes back as it is. Raises one error for all the unsupported ops.
    `stages` has the nodes that belong to a stage, and `next_key` is as in `Call`.
    """
    module = program if isinstance(program, torch.fx.GraphModule) else program.graph_module
    placeholders = module.graph.find_nodes(op="placeholder")
    if len(placeholders) != len(inputs):
        raise ArgumentError(f"the graph has {len(placeholders)} inputs, but got {len(inputs)}")
    walk = _Walk(module, builder, dict(zip(placeholders, inputs, strict=True)), next_key)
    for node in needed_nodes(module.graph):
        stage = stages.get(node) if stages else None
        with contextlib.nullcontext() if stage is None else builder.stage(stage):
            walk.visit(node)
    if walk.unsupported:
        raise UnsupportedOpsError(list(walk.unsupported))
    return list(walk.look_up(module.graph.output_node().args[0]))


def needed_nodes(graph: torch.fx.Graph) -> list[Node]:
    """What the outputs depend on, which leaves out assertions."""
    needed = set(graph.output_node().all_input_nodes)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed and node.op != "placeholder"]


class _Walk:
    """Goes on after an unsupported op, to find the others. A node whose result has no Value to
    stand for it is left out of `values`, and its users can then be checked only by name."""

    def __init__(
        self,
        module: torch.fx.GraphModule,
        builder: Builder,
        values: dict[Node, Any],
        next_key: Callable[[], Value] | None,
    ) -> None:
        self.module = module
        self.builder = builder
        self.values = values
        self.next_key = next_key
        self.unsupported: dict[tuple[str, str, str], None] = {}

    def look_up(self, arguments: Any) -> Any:
        return torch.fx.node.map_arg(arguments, self.values.__getitem__)

    def visit(self, node: Node) -> None:
        line = source_line(node)
        with self.builder.at(*line) if line else contextlib.nullcontext():
            try:
                self._translate(node)
            except Error as error:
                place = f"{line[0]}:{line[1]}" if line else f"node {node.name}"
                self.unsupported[_name(node), str(error), place] = None
                with contextlib.suppress(Error):
                    self.values[node] = self._conform(node.meta.get("val"), None)

    def _translate(self, node: Node) -> None:
        if node.op == "get_attr":
            found = operator.attrgetter(str(node.target))(self.module)
            is_tensor = isinstance(found, torch.Tensor)
            self.values[node] = constant(self.builder, found) if is_tensor else found
            return
        if node.target is not operator.getitem and node.target not in TRANSLATIONS:
            raise Refused()
        if not all(source in self.values for source in node.all_input_nodes):
            return
        args, kwargs = self.look_up(node.args), self.look_up(node.kwargs)
        if node.target is operator.getitem:
            self.values[node] = args[0][args[1]]
            return
        example = node.meta["val"]
        _check_static(example)
        args, kwargs = bind(node.target, args, kwargs)
        call = Call(self.builder, node, self.next_key)
        result = TRANSLATIONS[node.target](call, *args, **kwargs)
        self.values[node] = self._conform(example, result)

    def _conform(self, example: Any, result: Any) -> Any:
        """`result` in the type of `example`, or zeros for None."""
        if isinstance(example, list | tuple):
            results = [None] * len(example) if result is None else result
            return [self._conform(*pair) for pair in zip(example, results, strict=True)]
        _check_static(example)
        dtype, shape = element_type(example.dtype), tuple(example.shape)
        if result is None:
            return self.builder.full(shape, 0, dtype)
        if not isinstance(result, Value) or result.shape != shape:
            raise Refused(f"its translation gives {result}, and not the shape {shape}")
        return result.astype(dtype)


def _check_static(example: Any) -> None:
    for tensor in example if isinstance(example, list | tuple) else [example]:
        if not isinstance(tensor, torch.Tensor):
            raise Refused("its result is not a tensor")
        if not all(isinstance(size, int) for size in tensor.shape):
            raise Refused("the shape of its result is not known until it runs")


def bind(
    op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Every argument of the schema, by position unless it is only a keyword."""
    positional, keywords = list(args), {}
    for argument in op._schema.arguments[len(args) :]:
        value = kwargs.get(argument.name, argument.default_value)
        if not argument.kwarg_only:
            positional.append(value)
        elif argument.name not in _IGNORED_KEYWORDS:
            keywords[argument.name] = value
    return positional, keywords


def _name(node: Node) -> str:
    if isinstance(node.target, torch._ops.OpOverload):
        return str(node.target)
    return str(getattr(node.target, "__name__", node.target))
