"""Refuses a batch whose labels are out of range, before a step has changed anything.

The devices report nothing: there such a label adds zero to the loss. But labels are as a rule an
input, or a few integer ops away from one, and so the host can compute them too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch.fx import Node

from ...array import Array
from ...errors import ArgumentError
from .. import aten
from ..convert import AnyTensor, from_numpy
from ..tracing import Graph

_LOSSES = (
    torch.ops.aten.cross_entropy_loss.default,
    torch.ops.aten.nll_loss.default,
    torch.ops.aten.nll_loss_nd.default,
)


class Labels(NamedTuple):
    """The target of one loss."""

    loss: Node
    classes: int
    ignored: int
    cone: Sequence[Node]
    inputs: Mapping[Node, int]
    """For each placeholder of `cone`, its position among the tensors of a call."""

    def check(self, tensors: Sequence[AnyTensor]) -> None:
        """Leaves labels unchecked if they come from an Array, which would have to be fetched."""
        given = {}
        for node, position in self.inputs.items():
            x = tensors[position]
            if isinstance(x, Array):
                return
            given[node] = x if isinstance(x, torch.Tensor) else from_numpy(x.copy())
        labels = aten.evaluate(self.cone, given).numpy()
        wrong = labels[((labels < 0) | (labels >= self.classes)) & (labels != self.ignored)]
        if wrong.size:
            line = aten.source_line(self.loss)
            place = f"{line[0]}:{line[1]}: " if line else ""
            raise ArgumentError(
                f"{place}the label {wrong[0]} is neither a class from 0 to {self.classes - 1} nor "
                f"the ignore_index, {self.ignored}"
            )


def find_labels(graph: Graph) -> list[Labels]:
    """Those of the graph's losses that follow from integer and boolean inputs alone."""
    placeholders = graph.exported.graph.find_nodes(op="placeholder")
    positions = {
        node: source
        for node, source in zip(placeholders, graph.sources, strict=True)
        if isinstance(source, int) and not graph.inputs[source].dtype.is_floating_point
    }
    found = []
    for loss in aten.needed_nodes(graph.exported.graph):
        if loss.target not in _LOSSES:
            continue
        (scores, target, _, _, ignored, *_), _ = aten.bind(loss.target, loss.args, loss.kwargs)
        cone = aten.find_cone(target)
        if cone is None or target.meta["val"].is_floating_point():
            continue
        read = [node for node in cone if node.op == "placeholder"]
        if all(node in positions for node in read):
            shape = scores.meta["val"].shape
            classes = shape[min(len(shape) - 1, 1)]
            found.append(Labels(loss, classes, ignored, cone, {x: positions[x] for x in read}))
    return found
