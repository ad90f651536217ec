"""Shapes large enough for work to be split among threads, blocks and tiles."""

import numpy as np

from .indexing import gather, scatter
from .products import attention_case, einsum_case
from .programs import Case
from .reductions import operand, reduce_case
from .values import BF16, F32, I32, Values, narrow, wide

REDUCTIONS = [((2, 70001), [1]), ((2003, 37), [0]), ((257, 263), [0, 1]), ((1031, 64), [1])]
ATTENTIONS = [
    ((1, 150, 150, 2, 2, 64, 64), None, 0, None),
    ((1, 1, 1031, 4, 1, 64, 64), ("keep", (1, 1, 1, 1031)), None, None),
]


def cases():
    values = Values()
    for dtype in [F32, BF16, I32]:
        for shape, dims in REDUCTIONS:
            x = operand(values, "sum", shape, dtype)
            yield reduce_case("sum", x, dims, dtype)
        x = operand(values, "sum", (2, 20011), dtype)
        yield Case("mf.scan sum {0} dim 1", [x], narrow(wide(x).cumsum(1), dtype))
        yield Case("mf.argmax {0} dim 1", [x], wide(x).argmax(1).astype(I32))

        x = values.ordinary((257, 263), dtype)
        yield Case("mf.transpose {0} dims [1, 0]", [x], x.T)
        yield Case("mf.mul {0}, {1}", [x, x], narrow(wide(x) * wide(x), dtype))
        rows = values.random.randint(-1, 258, 300, np.int32)
        found = gather(x, rows, 0, 0)
        yield Case("mf.gather {0}, {1} dim 0", [x, rows], found)
        want = scatter("add", x, rows, found, 0, 0)
        yield Case("mf.scatter add {0}, {1}, {2} dim 0", [x, rows, found], want)

        operands = [values.ordinary(shape, dtype) for shape in [(72, 264), (264, 136)]]
        yield einsum_case("mk,kn->mn", operands, dtype)
        for form in ATTENTIONS if dtype != I32 else []:
            yield attention_case(values, dtype, *form)
