"""Norms, softmax and losses. Half types are computed in f32, and rounded once."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ...builder import DType, Value, ops
from .indexing import confine
from .reductions import reduced_dims
from .registry import Call, Refused, translates
from .tensors import TORCH_DTYPES

_NO_REDUCTION, _MEAN = 0, 1
# PyTorch's bounds in the binary cross entropy and in its gradient.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12


@translates("_softmax")
def _softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return ops.softmax(call.convert(x), reduced_dims(x, dim))


@translates("_log_softmax")
def _log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return ops.log_softmax(call.convert(x), reduced_dims(x, dim))


def _statistics(x: Value, dims: Sequence[int], eps: float) -> tuple[Value, Value]:
    """The mean and the reciprocal deviation, which only gradients use as a rule."""
    return x.mean(dims, keepdims=True), ops.rsqrt(ops.var(x, dims, keepdims=True) + eps)


@translates("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Sequence[int], scale: Value | None, shift: Value | None, eps: float
) -> tuple[Value, ...]:
    x, dims = ops.widen(x), range(-len(shape), 0)
    return ops.layer_norm(x, scale, shift, dims=dims, eps=eps), *_statistics(x, dims, eps)


@translates("rms_norm")
def _rms_norm(
    call: Call, x: Value, shape: Sequence[int], scale: Value | None, eps: float | None
) -> Value:
    if eps is None:
        eps = torch.finfo(TORCH_DTYPES[x.dtype.widened]).eps
    return ops.rms_norm(call.convert(x), scale, dims=range(-len(shape), 0), eps=eps)


def _by_channel(values: Value, x: Value) -> Value:
    return ops.broadcast_to(values.astype(x.dtype), x.shape, [1])


def _scale_channels(x: Value, scale: Value | None, shift: Value | None) -> Value:
    if scale is not None:
        x = x * _by_channel(scale, x)
    return x if shift is None else x + _by_channel(shift, x)


@translates("native_group_norm")
def _group_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    batch: int,
    channels: int,
    positions: int,
    groups: int,
    eps: float,
) -> tuple[Value, ...]:
    grouped = ops.widen(x).reshape(batch, groups, channels // groups, *x.shape[2:])
    dims = range(2, grouped.ndim)
    normal = ops.layer_norm(grouped, dims=dims, eps=eps).reshape(x.shape)
    statistics = [each.reshape(batch, groups) for each in _statistics(grouped, dims, eps)]
    return _scale_channels(normal, scale, shift), *statistics


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> tuple[Value, None, None]:
    x = ops.widen(x)
    normal = (x - _by_channel(mean, x)) * _by_channel(ops.rsqrt(ops.widen(variance) + eps), x)
    return _scale_channels(normal, scale, shift), None, None


@translates("cross_entropy_loss")
def _cross_entropy(
    call: Call,
    logits: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Value:
    dim = min(logits.ndim - 1, 1)
    classes = logits.shape[dim]
    log_p = ops.log_softmax(call.widen(logits), dim)
    weighted = log_p
    if weight is not None:
        weighted = log_p * ops.broadcast_to(weight.astype(log_p.dtype), log_p.shape, [dim])
    if target.dtype.is_float:
        chances = target.astype(log_p.dtype) * (1 - smoothing) + smoothing / classes
        losses = -(weighted * chances).sum(dim)
        return _reduce_losses(losses, call.builder.full(losses.shape, 1, losses.dtype), reduction)

    losses, counts = _pick(log_p, target, weight, ignored)
    if smoothing:
        uniform = ops.where(target == ignored, 0, -weighted.sum(dim))
        losses = losses * (1 - smoothing) + uniform * (smoothing / classes)
    return _reduce_losses(losses, counts, reduction)


@translates("binary_cross_entropy")
def _binary_cross_entropy(
    call: Call, chance: Value, target: Value, weight: Value | None, reduction: int
) -> Value:
    """Where a sigmoid has rounded to 0 or 1, the formula's own gradient is NaN. PyTorch's is not,
    and comes from a term whose value is 0."""
    chance, target = call.widen(chance), call.widen(target)
    fixed = ops.stop_gradient(chance)
    log_yes, log_no = (ops.maximum(x, _LEAST_LOG) for x in (ops.log(fixed), ops.log1p(-fixed)))
    losses = (target - 1) * log_no - target * log_yes
    if call.builder.has_trainable:
        slope = (fixed - target) / ops.maximum((1 - fixed) * fixed, _LEAST_VARIANCE)
        losses = losses + (chance - fixed) * ops.stop_gradient(slope)
    if weight is not None:
        losses = losses * call.widen(weight)
    return _reduce_losses(losses, call.builder.full(losses.shape, 1, losses.dtype), reduction)


@translates("nll_loss_nd", "nll_loss")
def _nll_loss(
    call: Call, log_p: Value, target: Value, weight: Value | None, reduction: int, ignored: int
) -> Value:
    return _reduce_losses(*_pick(call.widen(log_p), target, weight, ignored), reduction)


def _pick(log_p: Value, target: Value, weight: Value | None, ignored: int) -> tuple[Value, Value]:
    """Each target's loss, and how much it counts."""
    log_p = ops.move_dims(log_p, min(log_p.ndim - 1, 1), -1)
    if log_p.shape[:-1] != target.shape:
        raise Refused(f"it needs a target of the shape {log_p.shape[:-1]}")
    if log_p.builder.has_trainable:
        # This gradient fuses with that of the softmax, where a look-up's would be a large scatter.
        classes = log_p.builder.iota(log_p.shape, -1, DType.I32)
        labels = confine(target, log_p.shape[-1]).astype(DType.I32)
        is_target = classes == ops.spread(labels, log_p, -1)
        losses = -ops.where(is_target, log_p, 0).sum(-1)
    else:
        losses = -ops.gather(log_p, target, -1, batch=target.ndim)
    counts = log_p.builder.full(target.shape, 1, log_p.dtype)
    if weight is not None:
        counts = ops.gather(weight, target).astype(log_p.dtype)
        losses = losses * counts
    return ops.where(target == ignored, 0, losses), ops.where(target == ignored, 0, counts)


def _reduce_losses(losses: Value, counts: Value, reduction: int) -> Value:
    if reduction == _NO_REDUCTION:
        return losses
    return losses.sum() / counts.sum() if reduction == _MEAN else losses.sum()
