"""Ops that compute each element from the same element of their operands, which broadcast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..errors import ArgumentError
from .checks import broadcast_shapes, check_choice, check_dtype, common_dtype
from .dtypes import BITS, FLOATS, INTEGERS, NUMBERS, DType, DTypeLike
from .layout import broadcast_to
from .value import Operand, Value

Predicate = Literal["eq", "ne", "lt", "le", "gt", "ge"]


def to_values(op: str, *operands: Operand) -> list[Value]:
    """Values of one type, which is that of the Values among the operands."""
    values = [x for x in operands if isinstance(x, Value)]
    if not values:
        raise ArgumentError(f"{op}: needs a Value among its operands")
    builder, dtype = values[0].builder, common_dtype(op, values)

    def convert(x: object) -> Value:
        if isinstance(x, np.generic):
            x = x.item()
        if isinstance(x, int | float):
            return builder.full((), x, dtype)
        if isinstance(x, np.ndarray):
            x = builder.constant(x)
        if not isinstance(x, Value):
            raise ArgumentError(
                f"{op}: takes Values, numbers and NumPy arrays, but not {type(x).__name__}"
            )
        common_dtype(op, [values[0], x])
        return x

    return [convert(x) for x in operands]


def _broadcast(op: str, values: Sequence[Value]) -> list[Value]:
    shape = broadcast_shapes(op, *(x.shape for x in values))
    return [broadcast_to(x, shape) for x in values]


def _apply(op: str, allowed: Sequence[DType], *operands: Operand) -> Value:
    values = _broadcast(op, to_values(op, *operands))
    x = values[0]
    check_dtype(op, x.dtype, allowed)
    return x.builder.emit(op, "{all}", values, x.shape, x.dtype)


def _unary(op: str, allowed: Sequence[DType] = FLOATS) -> Callable[[Value], Value]:
    return lambda x: _apply(op, allowed, x)


def _binary(op: str, allowed: Sequence[DType] = NUMBERS) -> Callable[[Operand, Operand], Value]:
    return lambda a, b: _apply(op, allowed, a, b)


# Each is the op of the dialect that it names.
neg = _unary("neg", NUMBERS)
abs = _unary("abs", NUMBERS)
sign = _unary("sign", NUMBERS)
bitwise_not = _unary("not", BITS)
floor = _unary("floor")
ceil = _unary("ceil")
round = _unary("round")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
exp = _unary("exp")
expm1 = _unary("expm1")
log = _unary("log")
log1p = _unary("log1p")
tanh = _unary("tanh")
erf = _unary("erf")
sigmoid = _unary("sigmoid")
sin = _unary("sin")
cos = _unary("cos")
gelu = _unary("gelu")
gelu_tanh = _unary("gelu_tanh")
add = _binary("add")
sub = _binary("sub")
mul = _binary("mul")
div = _binary("div")
rem = _binary("rem")
pow = _binary("pow", FLOATS)
maximum = _binary("max")
minimum = _binary("min")
bitwise_and = _binary("and", BITS)
bitwise_or = _binary("or", BITS)
bitwise_xor = _binary("xor", BITS)
shift_left = _binary("shift_left", INTEGERS)
shift_right = _binary("shift_right", INTEGERS)


def compare(predicate: Predicate, a: Operand, b: Operand) -> Value:
    check_choice("compare", predicate, Predicate)
    values = _broadcast("compare", to_values("compare", a, b))
    x = values[0]
    return x.builder.emit("compare", "{by} {all}", values, x.shape, DType.I1, by=predicate)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """`a` where `condition` holds, and `b` elsewhere. One of the two must be a Value."""
    check_dtype("the condition of where", condition.dtype, [DType.I1])
    values = _broadcast("where", [condition, *to_values("where", a, b)])
    return condition.builder.emit("select", "{all}", values, values[1].shape, values[1].dtype)


def cast(x: Value, dtype: DTypeLike) -> Value:
    if DType.of(dtype) == x.dtype:
        return x
    return x.builder.emit("cast", "{0}", [x], x.shape, dtype)


def stop_gradient(x: Value) -> Value:
    """`x`, through which no gradient flows."""
    return _apply("stop_gradient", FLOATS, x) if x.dtype.is_float else x


def widen(x: Value) -> Value:
    """`x` in f32 if it has a half type, so that a chain of ops rounds only at its end."""
    return cast(x, x.dtype.widened)


def true_divide(a: Operand, b: Operand) -> Value:
    """`a / b`, which is for floats."""
    a, b = to_values("/", a, b)
    if not a.dtype.is_float:
        raise ArgumentError(f"/: takes floats, but not {a.dtype}; use // or cast with astype()")
    return div(a, b)


def _is_past_floor(remainder: Value, divisor: Value) -> Value:
    """Whether a division that rounded towards zero rounded up."""
    return (remainder != 0) & ((remainder < 0) != (divisor < 0))


def mod(a: Operand, b: Operand) -> Value:
    """`a % b` as in Python: it has the sign of `b`."""
    a, b = to_values("%", a, b)
    remainder = rem(a, b)
    return where(_is_past_floor(remainder, b), remainder + b, remainder)


def floor_divide(a: Operand, b: Operand) -> Value:
    """`a // b` as in Python."""
    a, b = to_values("//", a, b)
    dtype, a, b = a.dtype, widen(a), widen(b)
    remainder = rem(a, b)
    quotient = div(a, b)
    if dtype.is_float:
        # a / b itself may round up to a whole number.
        quotient = where(b == 0, quotient, round((a - remainder) / b))
    return cast(where(_is_past_floor(remainder, b), quotient - 1, quotient), dtype)


def shift_right_signed(a: Operand, b: Operand) -> Value:
    """`a >> b` as in Python: it brings in copies of the sign."""
    a, b = to_values(">>", a, b)
    return where(a < 0, ~shift_right(~a, b), shift_right(a, b))
