"""Einsum and attention."""

import itertools

import numpy as np

from .programs import Case
from .values import BF16, F16, F32, FLOATS, I1, I8, I32, NUMBERS, Values, narrow, wide

SIZES = {"b": 3, "h": 2, "m": 13, "n": 19, "k": 37, "l": 5, "a": 32, "o": 1, "z": 0}
EQUATIONS = [
    "mk,kn->mn",
    "km,nk->nm",
    "bmk,bkn->bmn",
    "mhlb,lnbh->nbm",
    "ma,an->mn",
    "mk,k->m",
    "k,k->",
    "m,n->mn",
    "bm,bm->bm",
    ",n->n",
    "mo,on->mn",
    "mz,zn->mn",
    "zk,kn->zn",
]

# (batch, queries, keys, heads, key heads, depth, value depth), the mask, `causal` and `scale`.
# A mask is "keep" or "add", and its shape.
ATTENTIONS = [
    ((2, 7, 9, 3, 3, 5, 3), None, None, None),
    ((1, 67, 67, 2, 2, 16, 16), None, 0, None),
    ((1, 1, 70, 6, 2, 32, 32), None, 69, 0.25),
    ((2, 5, 5, 4, 1, 8, 8), None, -2, None),
    ((2, 6, 11, 3, 3, 8, 8), ("keep", (2, 1, 6, 11)), None, None),
    ((1, 9, 13, 4, 2, 16, 8), ("add", (1, 4, 9, 13)), 4, None),
    ((3, 2, 7, 2, 2, 4, 4), ("keep", (1, 1, 1, 7)), None, -1.5),
    ((1, 1, 1, 1, 1, 1, 1), None, None, None),
    ((1, 3, 0, 2, 2, 4, 4), None, None, None),
    ((1, 0, 3, 2, 2, 4, 4), None, 0, None),
]


def einsum_case(equation, operands, result_type):
    want = narrow(np.einsum(equation, *map(wide, operands)), result_type)
    return Case(f'mf.einsum "{equation}" {{0}}, {{1}}', operands, want)


def einsum():
    values = Values()
    for dtype, result_type in [
        *zip(NUMBERS, NUMBERS, strict=True),
        (F16, F32),
        (BF16, F32),
        (I8, I32),
    ]:
        for equation in EQUATIONS:
            shapes = [
                [SIZES[letter] for letter in term] for term in equation.split("->")[0].split(",")
            ]
            operands = [values.ordinary(shape, dtype, -0.5, 1.5) for shape in shapes]
            yield einsum_case(equation, operands, result_type)
        if dtype in FLOATS:
            a, b = values.ordinary((5, 7), dtype), values.ordinary((7, 9), dtype)
            a[0, 6], a[1, 0], b[0, 3], b[4, 8] = np.nan, np.inf, 0, -np.inf
            yield einsum_case("mk,kn->mn", [a, b], result_type)


def attend(query, key, value, mask, causal, scale):
    key, value = (np.repeat(x, query.shape[2] // x.shape[2], 2) for x in (key, value))
    scores = np.einsum("bshd,bthd->bhst", query, key) * (scale or query.shape[3] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == I1 else scores + wide(mask)
    if causal is not None:
        scores = np.where(np.tri(*scores.shape[2:], causal, bool), scores, -np.inf)
    weights = np.exp(scores)
    totals = weights.sum(3, keepdims=True)
    return np.einsum("bhst,bthd->bshd", weights / np.where(totals == 0, 1, totals), value)


def make_mask(values, kind, shape, dtype):
    """Where there are several queries, the first sees no key."""
    keep = values.random.uniform(size=shape) < 0.7
    keep[:, :, 0] &= shape[2] == 1
    if kind == "keep":
        return keep
    return np.where(keep, values.random.uniform(-2, 2, shape), -np.inf).astype(dtype)


def attention_case(values, dtype, sizes, masking, causal, scale):
    batch, queries, keys, heads, key_heads, depth, value_depth = sizes
    operands = [
        values.ordinary((batch, queries, heads, depth), dtype, -2, 2),
        values.ordinary((batch, keys, key_heads, depth), dtype, -2, 2),
        values.ordinary((batch, keys, key_heads, value_depth), dtype, -1, 2),
    ]
    mask = make_mask(values, *masking, dtype) if masking else None
    want = narrow(attend(*map(wide, operands), mask, causal, scale), dtype)
    op = "mf.attention {0}, {1}, {2}" + (", {3}" if masking else "")
    op += "" if causal is None else f" causal {causal}"
    op += "" if scale is None else f" scale {scale}"
    return Case(op, [*operands, mask] if masking else operands, want)


def attention():
    values = Values()
    for dtype, form in itertools.product(FLOATS, ATTENTIONS):
        yield attention_case(values, dtype, *form)
