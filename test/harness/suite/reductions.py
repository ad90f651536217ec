"""Reduce, argmax and scan."""

import itertools

import ml_dtypes
import numpy as np

from .programs import Case
from .values import ALL, F32, FLOATS, HALVES, I1, I32, I64, INTEGERS, Values, narrow, wide

KINDS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}

# Each kind and type gets short rows, and takes turns at the other shapes.
ROWS = ((7, 37), [1])
REDUCTIONS = [
    ((3, 5003), [1]),
    ((131, 19), [0]),
    ((67, 71), [0, 1]),
    ((5, 3, 7), [0, 2]),
    ((3, 9, 5), [1]),
    ((1,), [0]),
    ((2, 3), []),
    ((3, 0), [1]),
    ((0, 3), [1]),
]
SCANS = [((2, 1031), 1), ((37, 5), 0), ((3, 9, 5), 1), ((2,), 0), ((3, 0), 1)]
ARGMAXES = [((7, 37), 1), ((2, 1031), 1), ((9, 5), 0), ((1,), 0), ((0, 3), 1)]


def operand(values, kind, shape, dtype):
    """Values whose reduction neither cancels nor overflows, and depends on each of them."""
    if dtype == I1:
        return (values.random.uniform(size=shape) < 0.03) ^ (kind in ("prod", "min"))
    if kind != "prod":
        return values.ordinary(shape, dtype, -0.5, 1.5)
    if dtype in INTEGERS:
        return values.ordinary(shape, dtype) | 1
    spread = 1 / np.sqrt(max(np.prod(shape), 4))
    signs = values.random.choice([-1, 1], shape)
    return (signs * np.exp(values.random.uniform(-spread, spread, shape))).astype(dtype)


def with_special_rows(x):
    """NaN first and last, infinities alone and together, and a row of minus infinities."""
    if x.dtype in FLOATS:
        x[0, 0] = x[1, -1] = np.nan
        x[2, 5] = x[3, 2] = np.inf
        x[3, 30] = x[4, :] = -np.inf
    return x


def identity(kind, dtype):
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype in FLOATS:
        return -np.inf if kind == "max" else np.inf
    if dtype == I1:
        return int(kind == "min")
    return ml_dtypes.iinfo(dtype).min if kind == "max" else ml_dtypes.iinfo(dtype).max


def reduce_case(kind, x, dims, result_type):
    want = KINDS[kind].reduce(wide(x), tuple(dims), initial=identity(kind, x.dtype))
    return Case(f"mf.reduce {kind} {{0}} dims {dims}", [x], narrow(want, result_type))


def reduce():
    values = Values()
    turns = itertools.cycle(REDUCTIONS)
    for dtype, kind in itertools.product(ALL, KINDS):
        rows = with_special_rows(operand(values, kind, ROWS[0], dtype))
        yield reduce_case(kind, rows, ROWS[1], dtype)
        if dtype in HALVES:
            yield reduce_case(kind, rows, ROWS[1], F32)
        for shape, dims in itertools.islice(turns, 4):
            yield reduce_case(kind, operand(values, kind, shape, dtype), dims, dtype)

    index_types = itertools.cycle([I32, I64])
    for dtype, (shape, dim) in itertools.product(ALL, ARGMAXES):
        # Few distinct values, so that there are ties.
        x = values.random.randint(-9, 3, shape).astype(dtype)
        x = with_special_rows(x) if shape == ROWS[0] else x
        want = narrow(wide(x).argmax(dim), next(index_types))
        yield Case(f"mf.argmax {{0}} dim {dim}", [x], want)


def scan():
    values = Values()
    turns = itertools.cycle(SCANS)
    for dtype, kind in itertools.product(ALL, KINDS):
        for shape, dim in [(ROWS[0], 1), *itertools.islice(turns, 2)]:
            x = operand(values, kind, shape, dtype)
            x = with_special_rows(x) if shape == ROWS[0] else x
            want = narrow(KINDS[kind].accumulate(wide(x), dim), dtype)
            yield Case(f"mf.scan {kind} {{0}} dim {dim}", [x], want)
