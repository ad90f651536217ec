"""A tensor of a program under construction, with NumPy's operators."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from ..errors import ArgumentError
from ..mesh import Sharding
from . import ops
from .checks import Dims, Shape
from .dtypes import DType, DTypeLike, Scalar
from .graph import Function, Op

if TYPE_CHECKING:
    from .program import Builder

Operand: TypeAlias = "Value | Scalar | np.generic | npt.NDArray[Any]"
"""A number takes the type of the tensors beside it, and a NumPy array becomes a constant."""

_Operator: TypeAlias = "Callable[[Value, Operand], Value]"


def _operators(name: str) -> tuple[_Operator, _Operator]:
    """The methods for `value <op> other` and `other <op> value`."""

    def forward(self: Value, other: Operand) -> Value:
        result: Value = getattr(ops, name)(self, other)
        return result

    def reflected(self: Value, other: Operand) -> Value:
        result: Value = getattr(ops, name)(other, self)
        return result

    return forward, reflected


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A tensor with its global shape. `sharding` is None where the compiler chooses it."""

    builder: Builder
    function: Function
    op: Op | None
    """The op that makes it, or None for an argument."""
    shape: Shape
    dtype: DType
    sharding: Sharding | None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Value:
        return ops.transpose(self)

    def made_by(self, name: str) -> Op | None:
        """The op that makes it, if that is `mf.<name>`."""
        return self.op if self.op and self.op.name == name else None

    def astype(self, dtype: DTypeLike) -> Value:
        return ops.cast(self, dtype)

    def constrain(self, sharding: Sharding) -> Value:
        return ops.constrain(self, sharding)

    def reshape(self, *shape: int | Sequence[int]) -> Value:
        return ops.reshape(self, _flatten(shape))

    def transpose(self, *dims: int | Sequence[int]) -> Value:
        return ops.transpose(self, _flatten(dims) if dims else None)

    def sum(self, dims: Dims = None, keepdims: bool = False) -> Value:
        return ops.reduce("sum", self, dims, keepdims)

    def prod(self, dims: Dims = None, keepdims: bool = False) -> Value:
        return ops.reduce("prod", self, dims, keepdims)

    def max(self, dims: Dims = None, keepdims: bool = False) -> Value:
        return ops.reduce("max", self, dims, keepdims)

    def min(self, dims: Dims = None, keepdims: bool = False) -> Value:
        return ops.reduce("min", self, dims, keepdims)

    def mean(self, dims: Dims = None, keepdims: bool = False) -> Value:
        return ops.mean(self, dims, keepdims)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("true_divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right_signed")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return ops.compare("eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ops.compare("ne", self, other)

    def __lt__(self, other: Operand) -> Value:
        return ops.compare("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return ops.compare("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return ops.compare("gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return ops.compare("ge", self, other)

    def __neg__(self) -> Value:
        return ops.neg(self)

    def __abs__(self) -> Value:
        return ops.abs(self)

    def __invert__(self) -> Value:
        return ops.bitwise_not(self)

    def __getitem__(self, key: object) -> Value:
        return ops.subscript(self, key)

    def __iter__(self) -> Iterator[Value]:
        if not self.shape:
            raise ArgumentError("a tensor of rank 0 has no rows to iterate over")
        return (self[row] for row in range(self.shape[0]))

    def __bool__(self) -> NoReturn:
        raise ArgumentError("a Value is not known until the program runs; choose with ops.where()")

    def __repr__(self) -> str:
        sharding = "" if self.sharding is None else f", {self.sharding!r}"
        return f"Value({self.shape}, {self.dtype}{sharding})"

    __hash__ = object.__hash__
    # Makes `array + value` come here, and not into NumPy's loop.
    __array_ufunc__ = None


def _flatten(items: Sequence[int | Sequence[int]]) -> list[int]:
    return [x for item in items for x in (item if isinstance(item, Sequence) else [item])]
