"""Element types, and how their numbers are written in the IR."""

from __future__ import annotations

import enum
import math
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from ..dtypes import DTYPES, ir_name
from ..errors import ArgumentError

Scalar: TypeAlias = bool | int | float


class DType(enum.StrEnum):
    """An element type. It equals its name in the IR, such as "bf16"."""

    F64 = "f64"
    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
    I64 = "i64"
    I32 = "i32"
    I8 = "i8"
    I1 = "i1"

    @staticmethod
    def of(dtype: DTypeLike) -> DType:
        """The type with this name in the IR or in NumPy, or this NumPy type. "i8" is 8 bits."""
        return DType(ir_name(dtype))

    @property
    def bits(self) -> int:
        return int(self.lstrip("bfi"))

    @property
    def is_float(self) -> bool:
        return self in FLOATS

    @property
    def widened(self) -> DType:
        """The type in which it accumulates: f32 for the half types, and otherwise itself."""
        return DType.F32 if self in (DType.F16, DType.BF16) else self


DTypeLike: TypeAlias = DType | str | np.dtype[Any] | type

FLOATS = (DType.F64, DType.F32, DType.F16, DType.BF16)
INDICES = (DType.I64, DType.I32)
INTEGERS = (*INDICES, DType.I8)
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, DType.I1)


def encode(array: npt.NDArray[Any], dtype: DType) -> bytes:
    """The elements as `dtype` in row-major order, with a byte for each `i1`."""
    with np.errstate(over="ignore"):
        return array.astype(DTYPES[dtype], copy=False).tobytes()


def literal(number: Scalar, dtype: DType) -> str:
    """`number` as the IR spells it. An integer type must hold it exactly."""
    if dtype.is_float:
        if math.isfinite(number):
            return np.format_float_scientific(float(number), trim="0")
        return "0x" + encode(np.array(number), dtype)[::-1].hex().upper()
    limit = 1 << (dtype.bits - 1)
    low, high = (0, 2) if dtype == DType.I1 else (-limit, limit)
    if not low <= number < high or number != int(number):
        raise ArgumentError(f"{dtype} cannot hold {number}")
    return str(int(number))
