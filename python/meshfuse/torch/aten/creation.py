"""Ops that make tensors, and that copy or convert them."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder import DType, Value, ops
from .registry import Call, Number, translates


def _filled(call: Call, value: Number) -> Value:
    return ops.broadcast_to(call.convert(value), call.shape)


@translates("full", "full_like", "fill.Scalar", "fill.Tensor")
def _full(call: Call, like: Value | Sequence[int], value: Number) -> Value:
    return _filled(call, value)


@translates("scalar_tensor")
def _scalar_tensor(call: Call, value: Number) -> Value:
    return _filled(call, value)


@translates("empty.memory_format", "empty_like", "empty_strided", "empty_permuted")
def _empty(call: Call, *layout: object) -> Value:
    return _filled(call, 0)


@translates("arange.start_step")
def _arange(call: Call, start: float, end: float, step: float) -> Value:
    # PyTorch computes floats in f64. Whole numbers, the usual case, are exact without it.
    is_whole = not call.dtype.is_float or (start % 1 == 0 and step % 1 == 0 and abs(end) < 2**53)
    dtype = DType.I64 if is_whole else DType.F64
    result = call.builder.iota(call.shape, 0, dtype)
    if step != 1:
        result = result * call.convert(step, dtype)
    return result + call.convert(start, dtype) if start != 0 else result


@translates("eye", "eye.m")
def _eye(call: Call, *sizes: int) -> Value:
    return call.builder.iota(call.shape, 0) == call.builder.iota(call.shape, 1)


@translates("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _same(call: Call, x: Value) -> Value:
    return x


@translates("copy")
def _copy(call: Call, destination: Value, source: Number, non_blocking: bool) -> Value:
    return _filled(call, source)
