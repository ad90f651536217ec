"""Scaled dot-product attention, as one `mf.attention` unless it has dropout."""

from __future__ import annotations

import math

import torch

from ...builder import DType, Value, ops
from ...builder.checks import resized
from .host import evaluate, find_cone
from .randomness import drop
from .registry import Call, translates

# PyTorch has heads before positions, and the dialect after. The swap is its own inverse.
_SWAP = (0, 2, 1, 3)
_MASK_ARGUMENT = 3


@translates("scaled_dot_product_attention")
def _attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    *batch, heads, queries, _ = (1,) * (3 - len(call.shape)) + call.shape
    keys = key.shape[-2]
    offset = 0
    reach = None if mask is None or is_causal else _causal_reach(call, queries, keys)
    if reach is not None:
        mask, is_causal = None, reach < keys - 1
        offset = reach if is_causal else 0

    def to_rank_4(x: Value, heads: int, may_share_batch: bool = False) -> Value:
        x = ops.expand_dims(x, range(len(batch) + 3 - x.ndim))
        if not may_share_batch or math.prod(x.shape[:-3]) != 1:
            x = ops.broadcast_to(x, (*batch, *x.shape[-3:]))
        x = x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])
        return ops.broadcast_to(x, resized(x.shape, 1, heads))

    if _heads(_before_repeat(key)) == _heads(_before_repeat(value)):
        key, value = _before_repeat(key), _before_repeat(value)
    key_heads = max(_heads(key), _heads(value))
    if mask is not None:
        mask = _before_broadcast(mask)
        mask = to_rank_4(mask, _heads(mask), may_share_batch=True)
        if mask.dtype not in (DType.I1, query.dtype):
            # An f32 mask of a half query would be rounded.
            query, key, value = (x.astype(mask.dtype) for x in (query, key, value))
    query, key, value = (
        to_rank_4(query, heads),
        to_rank_4(key, key_heads),
        to_rank_4(value, key_heads),
    )
    if dropout:
        key, value = (_for_each_head(x, heads) for x in (key, value))
        weights = _weights(query, key, mask, offset if is_causal else None, scale)
        weights = drop(call, weights, dropout)[0].astype(value.dtype)
        return ops.einsum("bhqk,bhkd->bhqd", weights, value).reshape(call.shape)
    query, key, value = (x.transpose(_SWAP) for x in (query, key, value))
    result = ops.attention(query, key, value, mask, causal=is_causal, offset=offset, scale=scale)
    return result.transpose(_SWAP).reshape(call.shape)


def _for_each_head(x: Value, heads: int) -> Value:
    batch, shared, *rest = x.shape
    repeated = ops.broadcast_to(ops.expand_dims(x, 2), (batch, shared, heads // shared, *rest))
    return repeated.reshape(batch, heads, *rest)


def _weights(
    query: Value, key: Value, mask: Value | None, reach: int | None, scale: float | None
) -> Value:
    """The softmax of the scores, with zeros for a query that sees no key."""
    scores = ops.einsum("bhqd,bhkd->bhqk", query, key, dtype=query.dtype.widened)
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if reach is not None:
        queries, keys = (scores.builder.iota(scores.shape[2:], dim) for dim in (0, 1))
        scores = ops.where(keys <= queries + reach, scores, -math.inf)
    if mask is not None and mask.dtype == DType.I1:
        scores = ops.where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + mask.astype(scores.dtype)
    elif (reach or 0) >= 0:
        return ops.softmax(scores)
    is_blind = ops.spread(scores.max(-1) == -math.inf, scores, -1)
    return ops.where(is_blind, 0, ops.softmax(ops.where(is_blind, 0, scores)))


def _heads(x: Value) -> int:
    return x.shape[-3] if x.ndim >= 3 else 1


def _before_broadcast(x: Value) -> Value:
    op = x.made_by("broadcast")
    if op is None:
        return x
    return ops.expand_dims(op.operands[0], sorted(set(range(x.ndim)) - set(op.attributes["dims"])))


def _before_repeat(x: Value) -> Value:
    """Keys or values as they were before each head was repeated for its group of queries."""
    op = x.made_by("reshape")
    if op is None or x.ndim != 4 or op.operands[0].ndim != 5:
        return x
    repeated = op.operands[0]
    batch, heads, group, *rest = repeated.shape
    once = _before_broadcast(repeated)
    if x.shape != (batch, heads * group, *rest) or once.shape != (batch, heads, 1, *rest):
        return x
    return once.reshape(batch, heads, *rest)


def _causal_reach(call: Call, queries: int, keys: int) -> int | None:
    """N, if the mask is a constant that lets query `s` see just the keys up to `s + N`.

    Models build such masks from `arange`, and saying `causal` lets kernels skip the hidden half.
    """
    node = (*call.node.args, None)[_MASK_ARGUMENT]
    cone = find_cone(node) if isinstance(node, torch.fx.Node) else None
    if cone is None or any(each.op == "placeholder" for each in cone):
        return None
    mask = evaluate(cone, {})
    if mask.numel() == 0 or queries == 0 or keys == 0:
        return None
    if mask.dtype != torch.bool:
        if not ((mask == 0) | (mask == -math.inf)).all():
            return None
        mask = mask == 0
    mask = mask.expand(*mask.shape[:-2], queries, keys)
    reach = int(mask.flatten(0, -2)[0].sum()) - 1
    causal = torch.ones(queries, keys, dtype=torch.bool).tril(reach)
    return reach if (mask == causal).all() else None
