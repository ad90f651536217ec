"""Ops that rearrange elements."""

import numpy as np

from .generators import literal
from .programs import Case
from .values import ALL, I1, NAMES, Values

# The input's shape, then what the op needs.
BROADCASTS = [
    ((), [], (5, 7)),
    ((13,), [1], (5, 13)),
    ((5, 1), [0, 2], (5, 2, 9)),
    ((3,), [0], (3, 0)),
]
TRANSPOSES = [((37, 67), [1, 0]), ((5, 3, 7), [2, 0, 1]), ((2, 1, 3), [1, 0, 2]), ((0, 3), [1, 0])]
RESHAPES = [((12, 5), (3, 4, 5)), ((6, 7), (14, 3)), ((1, 1), ()), ((0, 3), (5, 0))]
SLICES = [
    ((11, 37), np.s_[2:9, 3:36]),
    ((7, 23), np.s_[1:7:2, 2:23:5]),
    ((9,), np.s_[8:9]),
    ((4, 5), np.s_[4:4, 0:5]),
]
CONCATS = [([(3, 19), (4, 19)], 0), ([(5, 7), (5, 0), (5, 1), (5, 18)], 1), ([(0, 2), (0, 3)], 1)]
PADS = [((5, 17), [(1, 2), (3, 0)]), ((1,), [(0, 6)]), ((0, 3), [(1, 1), (0, 0)])]


def cases():
    values = Values()
    for dtype in ALL:
        for shape, dims, result in BROADCASTS:
            x = values.mixed(shape, dtype)
            spread = np.expand_dims(x, [dim for dim in range(len(result)) if dim not in dims])
            yield Case(f"mf.broadcast {{0}} dims {dims}", [x], np.broadcast_to(spread, result))
        for shape, dims in TRANSPOSES:
            x = values.mixed(shape, dtype)
            yield Case(f"mf.transpose {{0}} dims {dims}", [x], x.transpose(dims))
        for shape, result in RESHAPES:
            x = values.mixed(shape, dtype)
            yield Case("mf.reshape {0}", [x], x.reshape(result))
        for shape, box in SLICES:
            x = values.mixed(shape, dtype)
            starts = [part.start for part in np.index_exp[box]]
            steps = [part.step or 1 for part in np.index_exp[box]]
            yield Case(f"mf.slice {{0}} starts {starts} steps {steps}", [x], x[box])
        for shapes, dim in CONCATS:
            parts = [values.mixed(shape, dtype) for shape in shapes]
            operands = ", ".join(f"{{{index}}}" for index in range(len(parts)))
            yield Case(f"mf.concat {operands} dim {dim}", parts, np.concatenate(parts, dim))
        for shape, widths in PADS:
            x, value = values.mixed(shape, dtype), values.ordinary((), dtype)
            starts = [before for before, _ in widths]
            typed = literal(value) + ("" if dtype == I1 else f" : {NAMES[dtype]}")
            want = np.pad(x, widths, constant_values=value)
            yield Case(f"mf.pad {{0}} starts {starts} value ({typed})", [x], want)
