"""Translates the graph of a `torch.export` program into a Builder's values.

with recording_lines():
    program = torch.export.export(module, inputs)
program = decompose(program)
outputs = translate(program, builder, a_value_for_each_placeholder)
"""

from . import (  # noqa: F401 (each registers its translations)
    activations,
    attention,
    autograd,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    randomness,
    reductions,
    views,
    windows,
)
from .autograd import GradientStops, find_leaves, refuse_hooks
from .constraint import constrain
from .graph import UnsupportedOpsError, bind, decompose, needed_nodes, translate
from .host import evaluate, find_cone
from .registry import supported_ops
from .sources import enclosing_modules, recording_lines, source_line
from .tensors import constant, element_type

__all__ = [
    "GradientStops",
    "UnsupportedOpsError",
    "bind",
    "constant",
    "constrain",
    "decompose",
    "element_type",
    "enclosing_modules",
    "evaluate",
    "find_cone",
    "find_leaves",
    "needed_nodes",
    "recording_lines",
    "refuse_hooks",
    "source_line",
    "supported_ops",
    "translate",
]
