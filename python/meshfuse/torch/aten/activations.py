"""Activations and dropout. PyTorch decomposes the rarer ones into pointwise ops."""

from __future__ import annotations

from ...builder import Value, ops
from .registry import Call, Refused, translates


@translates("relu")
def _relu(call: Call, x: Value) -> Value:
    return ops.maximum(x, 0)


@translates("gelu")
def _gelu(call: Call, x: Value, *, approximate: str) -> Value:
    return ops.gelu_tanh(x) if approximate == "tanh" else ops.gelu(x)


@translates("silu")
def _silu(call: Call, x: Value) -> Value:
    x = ops.widen(x)
    return x * ops.sigmoid(x)


@translates("leaky_relu")
def _leaky_relu(call: Call, x: Value, slope: float) -> Value:
    x = ops.widen(x)
    return ops.where(x > 0, x, x * slope)


@translates("elu")
def _elu(call: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    x = ops.widen(x)
    return ops.where(x > 0, x * scale, ops.expm1(x * input_scale) * (alpha * scale))


@translates("native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    if p != 0 and train is not False:
        raise Refused("dropout in training cannot repeat PyTorch's random numbers; call eval()")
    return x, call.builder.full(x.shape, True, "i1")
