"""Random numbers, which depend on their key and their position, and not on the sharding."""

from __future__ import annotations

from collections.abc import Sequence

from .checks import check_dtype, check_shape
from .dtypes import INDICES, DType, DTypeLike
from .elementwise import shift_right
from .value import Value


def random_bits(key: Value, shape: Sequence[int], dtype: DTypeLike = DType.I32) -> Value:
    """Random integers from the `i64` scalar `key`."""
    check_dtype("the key of random_bits", key.dtype, [DType.I64])
    check_shape("random_bits", "the key", key, ())
    check_dtype("the result of random_bits", DType.of(dtype), INDICES)
    return key.builder.emit("random_bits", "{0}", [key], shape, dtype)


def random_uniform(key: Value, shape: Sequence[int]) -> Value:
    """Random `f32` numbers from 0 to below 1."""
    return shift_right(random_bits(key, shape), 8).astype(DType.F32) * 2.0**-24
