"""Computes a small part of a graph with PyTorch itself, such as a mask or a batch's labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node


def find_cone(node: Node) -> list[Node] | None:
    """`node` and all that it depends on, in the graph's order. None if `evaluate` cannot repeat
    them, because one is random, or is neither a placeholder nor an op."""
    cone, pending = {node}, [node]
    while pending:
        each = pending.pop()
        is_random = torch.Tag.nondeterministic_seeded in getattr(each.target, "tags", ())
        if each.op not in ("placeholder", "call_function") or is_random:
            return None
        fresh = set(each.all_input_nodes) - cone
        cone |= fresh
        pending += fresh
    return sorted(cone)


def evaluate(cone: Sequence[Node], placeholders: Mapping[Node, torch.Tensor]) -> Any:
    """The value of the last node of `cone`, from those of its placeholders on the CPU."""
    known: dict[Node, Any] = dict(placeholders)
    for node in cone:
        if node not in known:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            if "device" in kwargs:
                kwargs = {**kwargs, "device": "cpu"}
            known[node] = node.target(*args, **kwargs)
    return known[cone[-1]]
