"""The element types, as NumPy and the IR name them."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from .errors import ArgumentError

DTYPES: dict[str, np.dtype] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i64": np.dtype(np.int64),
    "i32": np.dtype(np.int32),
    "i8": np.dtype(np.int8),
    "i1": np.dtype(np.bool_),
}
"""NumPy's type for each of the IR's."""

_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def ir_name(dtype: DTypeLike) -> str:
    """The IR's name for a NumPy type. The IR's own stand for themselves: "i8" has 8 bits."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        return _NAMES[np.dtype(dtype)]
    except (KeyError, TypeError):
        known = ", ".join(map(str, _NAMES))
        raise ArgumentError(f"the element type {dtype} is not one of {known}") from None
