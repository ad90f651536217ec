"""Element types, and the numbers that cases are made of."""

import ml_dtypes
import numpy as np

TYPES = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i64": np.dtype(np.int64),
    "i32": np.dtype(np.int32),
    "i8": np.dtype(np.int8),
    "i1": np.dtype(np.bool_),
}
NAMES = {dtype: name for name, dtype in TYPES.items()}
ALL = list(TYPES.values())
F64, F32, F16, BF16, I64, I32, I8, I1 = ALL
FLOATS = [F64, F32, F16, BF16]
HALVES = [F16, BF16]
INTEGERS = [I64, I32, I8]
NUMBERS = FLOATS + INTEGERS


def wide(x):
    """`x` as float64 or int64."""
    return x.astype(F64 if x.dtype in FLOATS else I64)


def narrow(x, dtype):
    """`x` rounded once, or wrapped, to `dtype`."""
    x = np.asarray(x)
    if dtype != BF16:
        return x.astype(dtype)
    # ml_dtypes goes through float32. Rounding to odd on that step leaves the second one right.
    exact = x.astype(np.longdouble)
    single = exact.astype(F32)
    towards = np.where(exact > single, np.inf, -np.inf).astype(F32)
    is_even = single.view(np.uint32) & 1 == 0
    return np.where(is_even & (single != exact), np.nextafter(single, towards), single).astype(BF16)


def special(dtype):
    """The values at which implementations go wrong."""
    if dtype == I1:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        extremes = [limits.min, limits.min + 1, limits.max]
        shifts = [limits.bits - 1, limits.bits, limits.bits + 1]
        return np.array([0, 1, -1, 2, -2, 3, -7, *shifts, *extremes], dtype)
    limits = ml_dtypes.finfo(dtype)
    positive = [0, 0.5, 1, 2, 2.5, 3, np.inf, limits.max, limits.smallest_subnormal]
    signed = [sign * float(value) for value in positive for sign in (1, -1)]
    return np.array([*signed, 1.5, float(limits.tiny), np.nan]).astype(dtype)


class Values:
    """A repeatable source of tensors."""

    def __init__(self):
        # Unlike Generator, RandomState gives the same numbers in every version of NumPy.
        self.random = np.random.RandomState(0)

    def ordinary(self, shape, dtype, low=-3.0, high=3.0):
        """Floats from `low` to `high`, or any integers."""
        if dtype in FLOATS:
            return np.asarray(self.random.uniform(low, high, shape)).astype(dtype)
        if dtype == I1:
            return np.asarray(self.random.randint(0, 2, shape)).astype(I1)
        limits = np.iinfo(dtype)
        return np.asarray(self.random.randint(limits.min, limits.max + 1, shape, dtype))

    def starting_with(self, first, shape):
        """As many of `first` as fit, then ordinary values."""
        x = self.ordinary(shape, first.dtype)
        x.flat[: first.size] = first[: x.size]
        return x

    def mixed(self, shape, dtype):
        """Ordinary values, with special ones in up to a third of the places."""
        x = self.ordinary(shape, dtype)
        chosen = self.random.permutation(special(dtype))[: x.size // 3]
        x.flat[self.random.permutation(x.size)[: chosen.size]] = chosen
        return x
