"""Builds programs in Python: `Builder` holds one, and `ops` makes its values."""

# `ops` and `value` need each other, and load only in this order.
from . import ops
from .dtypes import DType
from .program import Builder
from .value import Value

__all__ = ["Builder", "DType", "Value", "ops"]
