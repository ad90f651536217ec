"""Translates the graph of a `torch.export` program into a Builder's values.

with recording_lines():
    program = torch.export.export(module, inputs)
program = decompose(program)
outputs = translate(program, builder, a_value_for_each_placeholder)
"""

from . import (  # noqa: F401 (each registers its translations)
    activations,
    attention,
    creation,
    indexing,
    norms,
    pointwise,
    products,
    reductions,
    views,
    windows,
)
from .constraint import constrain
from .graph import UnsupportedOpsError, decompose, translate
from .registry import supported_ops
from .sources import recording_lines
from .tensors import constant, element_type

__all__ = [
    "UnsupportedOpsError",
    "constant",
    "constrain",
    "decompose",
    "element_type",
    "recording_lines",
    "supported_ops",
    "translate",
]
