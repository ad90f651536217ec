"""Look-ups and writes at indices.

Each write is one `mf.scatter` into the tensor as it is, so on state it touches only the new part.
Where PyTorch raises for an index out of range, a look-up gives zero and a write does nothing.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from ...builder import DType, Value, ops
from ...builder.checks import broadcast_shapes, resized
from ...builder.indexing import ScatterMode
from .registry import Call, Number, Refused, translates


def _at_least_1d(x: Value) -> Value:
    return x if x.ndim else x.reshape(1)


@translates("embedding")
def _embedding(
    call: Call, table: Value, indices: Value, padding: int, by_frequency: bool, sparse: bool
) -> Value:
    rows = ops.gather(table, indices)
    if not call.builder.has_trainable:
        return rows
    if by_frequency:
        raise Refused("scale_grad_by_freq is not supported")
    if padding < 0:
        return rows
    return ops.where(ops.spread(indices == padding, rows, -1), ops.stop_gradient(rows), rows)


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    return ops.gather(_at_least_1d(x), _at_least_1d(indices), dim).reshape(call.shape)


def _write_along(x: Value, dim: int, indices: Value, source: Value, mode: ScatterMode) -> Value:
    target, indices, source = map(_at_least_1d, (x, indices, source))
    return ops.scatter(target, indices, source, dim, mode=mode).reshape(x.shape)


@translates("index_copy")
def _index_copy(call: Call, x: Value, dim: int, indices: Value, source: Value) -> Value:
    return _write_along(x, dim, indices, source, "overwrite")


@translates("index_add")
def _index_add(
    call: Call, x: Value, dim: int, indices: Value, source: Value, *, alpha: float
) -> Value:
    if alpha != 1:
        source = source * call.convert(alpha)
    return _write_along(x, dim, indices, source, "add")


@translates("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, source: Value, dim: int, start: int | None, stop: int | None, step: int
) -> Value:
    written, source = range(x.shape[dim])[start:stop:step], call.convert(source)
    if len(written) == x.shape[dim]:
        return source
    indices = call.builder.iota([len(written)], 0, DType.I64) * step + written.start
    return ops.scatter(x, indices, source, dim, unique=True)


@translates("select_scatter")
def _select_scatter(call: Call, x: Value, source: Value, dim: int, index: int) -> Value:
    return _slice_scatter(call, x, ops.expand_dims(source, dim), dim, index, index + 1 or None, 1)


@translates("gather")
def _gather(call: Call, x: Value, dim: int, indices: Value, *, sparse_grad: bool) -> Value:
    if indices.size == 0:
        return call.builder.full(call.shape, 0, x.dtype)
    x, indices = (ops.move_dims(_at_least_1d(each), dim, -1) for each in (x, indices))
    x = x[tuple(slice(size) for size in indices.shape[:-1])]
    found = ops.gather(x, indices, -1, batch=x.ndim - 1)
    return ops.move_dims(found, -1, dim).reshape(call.shape)


def _elementwise_scatter(mode: ScatterMode, *names: str) -> None:
    @translates(*names)
    def translate(call: Call, x: Value, dim: int, indices: Value, source: Number) -> Value:
        if indices.size == 0:
            return x
        indices = _at_least_1d(indices)
        if isinstance(source, Value):
            source = _at_least_1d(source)[tuple(map(slice, indices.shape))]
        else:
            source = ops.broadcast_to(call.convert(source), indices.shape)
        x, indices, source = (
            ops.move_dims(each, dim, -1) for each in (_at_least_1d(x), indices, source)
        )
        # The indices may cover only a corner of the other dimensions; the rest writes nothing.
        widths = [(0, whole - part) for whole, part in zip(x.shape, indices.shape, strict=True)]
        widths[-1] = (0, 0)
        indices, source = ops.pad(indices, widths, -1), ops.pad(source, widths)
        written = ops.scatter(x, indices, source, -1, batch=x.ndim - 1, mode=mode)
        return ops.move_dims(written, -1, dim).reshape(call.shape)


_elementwise_scatter("overwrite", "scatter.src", "scatter.value")
_elementwise_scatter("add", "scatter_add")


@translates("masked_scatter")
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    mask = ops.broadcast_to(mask, call.shape)
    places = ops.scan("sum", mask.reshape(mask.size).astype(DType.I64), 0) - 1
    return ops.where(mask, ops.gather(source.reshape(source.size), places.reshape(call.shape)), x)


@dataclasses.dataclass(frozen=True)
class _Selection:
    """NumPy's advanced indexing, as the operands of one gather or scatter."""

    source: Value
    """The tensor, with the indexed dimensions merged into `dim`."""
    indices: Value
    dim: int
    batch: int
    order: list[int]
    """The tensor's dimensions, in their order in `source`."""
    leads: bool
    """Whether PyTorch puts the indices' dimensions first, and not in place of `dim`."""

    @staticmethod
    def of(x: Value, keys: Sequence[Value | None]) -> _Selection:
        by_dim = {dim: key for dim, key in enumerate(keys) if key is not None}
        if any(key.dtype not in (DType.I64, DType.I32) for key in by_dim.values()):
            raise Refused("the number of elements that a mask selects is not known until it runs")
        shape = broadcast_shapes("index", *(key.shape for key in by_dim.values()))
        leads = max(by_dim) - min(by_dim) >= len(by_dim)
        # x[arange(n), ...] pairs each row with its own indices, and needs no merging.
        batch = int(len(by_dim) > 1 and 0 in by_dim and _counts_rows(by_dim[0], x, shape))
        dims = list(by_dim)[batch:]
        dim = dims[0]
        rest = [each for each in range(x.ndim) if each not in dims]
        order = rest[:dim] + dims + rest[dim:]
        merged = [x.shape[each] for each in rest]
        merged.insert(dim, math.prod(x.shape[each] for each in dims))
        indices = _flat_indices([(by_dim[each], x.shape[each]) for each in dims])
        source = ops.transpose(x, order).reshape(merged)
        return _Selection(source, ops.broadcast_to(indices, shape), dim, batch, order, leads)

    def result_order(self) -> list[int]:
        """The gather's dimensions, in PyTorch's order."""
        count = self.indices.ndim - self.batch
        dims = list(range(self.source.ndim - 1 + count))
        if not self.leads:
            return dims
        first = dims[: self.batch] + dims[self.dim : self.dim + count]
        return first + [dim for dim in dims if dim not in first]


def _counts_rows(key: Value, x: Value, shape: tuple[int, ...]) -> bool:
    """Whether `key` is 0, 1, 2... for each row of `x`, along the first dimension of `shape`."""
    if not shape or key.shape != resized((1,) * len(shape), 0, x.shape[0]) or shape[0] != key.size:
        return False
    while op := key.made_by("reshape"):
        key = op.operands[0]
    return key.ndim == 1 and key.made_by("iota") is not None


def confine(indices: Value, size: int) -> Value:
    """`indices` with -1 for each that is out of range, so that none can wrap around into it."""
    return ops.where((indices >= 0) & (indices < size), indices, -1)


def _flat_indices(keys: Sequence[tuple[Value, int]]) -> Value:
    """Row-major positions from indices, which may be negative, into dimensions of these sizes."""
    wide = [(key.astype(DType.I64), size) for key, size in keys]
    (flat, rows), *rest = [(ops.where(key < 0, key + size, key), size) for key, size in wide]
    if rest:
        flat = confine(flat, rows)
    for key, size in rest:
        # An index out of range must not land in the next row.
        flat = ops.where((key >= 0) & (key < size), flat * size + key, -1)
    return flat


@translates("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Value, keys: Sequence[Value | None]) -> Value:
    at = _Selection.of(x, keys)
    return ops.transpose(ops.gather(at.source, at.indices, at.dim, at.batch), at.result_order())


@translates("index_put", "_unsafe_index_put")
def _index_put(
    call: Call, x: Value, keys: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    values = call.convert(values)
    given = [(dim, key) for dim, key in enumerate(keys) if key is not None]
    if len(given) == 1 and given[0][1].dtype == DType.I1 and values.size == 1:
        dim, mask = given[0]
        mask = ops.broadcast_to(mask, x.shape, range(dim, dim + mask.ndim))
        return ops.where(mask, x + values.reshape(()) if accumulate else values.reshape(()), x)

    at = _Selection.of(x, keys)
    order = at.result_order()
    gathered = resized(at.source.shape, at.dim, *at.indices.shape[at.batch :])
    values = values.reshape(values.shape[max(values.ndim - len(order), 0) :])
    updates = ops.transpose(ops.broadcast_to(values, [gathered[d] for d in order]), _inverse(order))
    mode: ScatterMode = "add" if accumulate else "overwrite"
    written = ops.scatter(at.source, at.indices, updates, at.dim, at.batch, mode=mode)
    return ops.transpose(written.reshape([x.shape[dim] for dim in at.order]), _inverse(at.order))


def _inverse(permutation: list[int]) -> list[int]:
    return [permutation.index(dim) for dim in range(len(permutation))]
