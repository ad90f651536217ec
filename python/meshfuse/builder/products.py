"""Einsum, matrix products and attention. None of them flattens a dimension."""

from __future__ import annotations

import collections
import math
import operator
import re
import string
from typing import NamedTuple

from ..errors import ArgumentError
from .checks import broadcast_shapes, check_dtype, check_shape, common_dtype
from .dtypes import FLOATS, NUMBERS, DType, DTypeLike, literal
from .elementwise import to_values, where
from .layout import reshape, transpose
from .value import Operand, Value

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


class _Term(NamedTuple):
    """A tensor, and a letter for each of its dimensions."""

    value: Value
    letters: str

    def without(self, dims: list[int], value: Value) -> _Term:
        return _Term(value, "".join(c for dim, c in enumerate(self.letters) if dim not in dims))


def einsum(equation: str, *operands: Value, dtype: DTypeLike | None = None) -> Value:
    """NumPy's einsum, as products of two from left to right.

    `dtype` may ask for the f32 in which half types accumulate, or for i32 from i8.
    """
    if not operands:
        raise ArgumentError("einsum: needs at least one operand")
    given = common_dtype("einsum", operands)
    check_dtype("einsum", given, NUMBERS)
    dtype = given if dtype is None else DType.of(dtype)
    wider = DType.I32 if given == DType.I8 else given.widened
    check_dtype(f"the result of an einsum of {given}", dtype, list(dict.fromkeys([given, wider])))
    terms, output = _parse(equation, operands)
    terms = [_take_diagonals(term) for term in _drop_broadcast_dims(equation, terms)]
    if dtype != given and not _is_one_product(terms, output):
        terms = [_Term(value.astype(dtype), letters) for value, letters in terms]

    result, *rest = terms
    while rest:
        other = rest.pop(0)
        needed = output + "".join(term.letters for term in rest)
        a = _sum_unneeded(result, needed + other.letters)
        b = _sum_unneeded(other, needed + result.letters)
        letters = "".join(c for c in dict.fromkeys(needed) if c in a.letters + b.letters)
        sizes = dict(zip(a.letters + b.letters, a.value.shape + b.value.shape, strict=True))
        product = a.value.builder.emit(
            "einsum",
            '"{equation}" {all}',
            [a.value, b.value],
            [sizes[c] for c in letters],
            dtype,
            equation=f"{a.letters},{b.letters}->{letters}",
        )
        result = _Term(product, letters)
    result = _sum_unneeded(result, output)
    return transpose(result.value, [result.letters.index(c) for c in output])


def _parse(equation: str, operands: tuple[Value, ...]) -> tuple[list[_Term], str]:
    """The operands' terms and the result's letters, with letters in place of `...`."""
    match = _EQUATION.fullmatch(equation.replace(" ", ""))
    if not match or match[1].count(",") + 1 != len(operands):
        raise ArgumentError(f"einsum: '{equation}' is not an equation for {len(operands)} operands")
    spare = "".join(c for c in string.ascii_letters if c not in equation)
    terms, widest = [], 0
    for text, x in zip(match[1].split(","), operands, strict=True):
        count = max(x.ndim - len(text.replace("...", "")), 0) if "..." in text else 0
        widest = max(widest, count)
        terms.append(_Term(x, text.replace("...", spare[:count][::-1])))
        if len(terms[-1].letters) != x.ndim:
            raise ArgumentError(
                f"einsum: '{text}' in '{equation}' does not fit the shape {x.shape}"
            )
    counts = collections.Counter(match[1])
    implied = "..." + "".join(sorted(c for c in counts if c.isalpha() and counts[c] == 1))
    output = (implied if match[2] is None else match[2]).replace("...", spare[:widest][::-1])
    if len(set(output) & {c for term in terms for c in term.letters}) != len(output):
        raise ArgumentError(
            f"einsum: the result of '{equation}' needs distinct letters of the operands"
        )
    return terms, output


def _drop_broadcast_dims(equation: str, terms: list[_Term]) -> list[_Term]:
    """A dimension of size 1 whose letter has another size elsewhere takes no part."""
    sizes: dict[str, int] = {}
    for value, letters in terms:
        for c, size in zip(letters, value.shape, strict=True):
            if size != 1 and sizes.setdefault(c, size) != size:
                shapes = " and ".join(str(term.value.shape) for term in terms)
                raise ArgumentError(
                    f"einsum: the sizes {sizes[c]} and {size} differ, in '{equation}' of {shapes}"
                )

    def drop(term: _Term) -> _Term:
        shape = term.value.shape
        dims = [dim for dim, c in enumerate(term.letters) if shape[dim] != sizes.get(c, 1)]
        kept = [size for dim, size in enumerate(shape) if dim not in dims]
        return term.without(dims, reshape(term.value, kept))

    return [drop(term) for term in terms]


def _take_diagonals(term: _Term) -> _Term:
    x, letters = term
    for dim, c in enumerate(letters):
        if letters.index(c) != dim:
            on_diagonal = x.builder.iota(x.shape, dim) == x.builder.iota(x.shape, letters.index(c))
            return _take_diagonals(term.without([dim], where(on_diagonal, x, 0).sum(dim)))
    return term


def _is_one_product(terms: list[_Term], output: str) -> bool:
    letters = output + "".join(term.letters for term in terms)
    return len(terms) == 2 and all(letters.count(c) > 1 for c in letters)


def _sum_unneeded(term: _Term, needed: str) -> _Term:
    dims = [dim for dim, c in enumerate(term.letters) if c not in needed]
    return term.without(dims, term.value.sum(dims))


def matmul(a: Operand, b: Operand) -> Value:
    """`a @ b` as in NumPy."""
    a, b = to_values("matmul", a, b)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ArgumentError(f"matmul: cannot multiply the shapes {a.shape} and {b.shape}")
    broadcast_shapes("the batches of matmul", a.shape[:-2], b.shape[:-2])
    rows, columns = "m" * (a.ndim > 1), "n" * (b.ndim > 1)
    return einsum(f"...{rows}k,...k{columns}->...{rows}{columns}", a, b)


def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    causal: bool = False,
    offset: int = 0,
    scale: float | None = None,
) -> Value:
    """Scaled dot-product attention on tensors of (batch, positions, heads, depth).

    Several heads may share a key head. `mask` broadcasts to (batch, heads, queries, keys); an `i1`
    mask keeps keys, and another is added. With `causal`, query `s` sees keys up to `s + offset`.
    """
    op, operands = "attention", [query, key, value]
    dtype = common_dtype(op, operands)
    check_dtype(op, dtype, FLOATS)
    if any(x.ndim != 4 for x in operands):
        raise ArgumentError(f"{op}: needs tensors of rank 4, but has {[x.shape for x in operands]}")
    batch, queries, heads, depth = query.shape
    _, keys, key_heads, value_depth = value.shape
    check_shape(op, "the key", key, (batch, keys, key_heads, depth))
    check_shape(op, "the value", value, (batch, keys, key_heads, value_depth))
    if 0 in (heads, key_heads) or heads % key_heads:
        raise ArgumentError(
            f"{op}: {heads} heads are not a positive multiple of {key_heads} key heads"
        )
    if mask is not None:
        check_dtype(f"the mask of {op}", mask.dtype, [DType.I1, dtype])
        scores = (batch, heads, queries, keys)
        if broadcast_shapes(f"the mask of {op}", mask.shape, scores) != scores:
            raise ArgumentError(f"{op}: the mask {mask.shape} is larger than the scores {scores}")
        operands.append(reshape(mask, (1,) * (4 - mask.ndim) + mask.shape))
    if offset and not causal:
        raise ArgumentError(f"{op}: an offset needs causal=True")
    if scale is not None and not math.isfinite(scale):
        raise ArgumentError(f"{op}: the scale cannot be {scale}")
    syntax = "{all}" + (f" causal {operator.index(offset)}" if causal else "")
    syntax += "" if scale is None else f" scale {literal(scale, DType.F64)}"
    return query.builder.emit(op, syntax, operands, (batch, queries, heads, value_depth), dtype)
