"""Small programs for the tests of the package, and values for them."""

import numpy as np

import meshfuse as mf

PAIR = mf.Mesh({"x": 2})
GRID = mf.Mesh({"a": 2, "b": 2}, devices=[3, 1, 0, 2])
ROWS = PAIR.shard("x", None)
COLUMNS = PAIR.shard(None, "x")

HEADER = """
mf.mesh @pair = <["x"=2]>
!rows = tensor<5x7xf32, #mf.sharding<@pair, [{"x"}, {}]>>
!columns = tensor<5x7xf32, #mf.sharding<@pair, [{}, {"x"}]>>
"""

DOUBLE = (
    HEADER
    + """func.func @main(%x: !rows {mf.name = "x"}) -> !rows {
  %y = mf.add %x, %x : !rows
  return %y : !rows
}"""
)

# x @ exp(w) + bias. Binding makes exp(w), and then no run reads w.
LINEAR = (
    HEADER
    + """!w = tensor<7x3xf32, #mf.sharding<@pair, [{"x"}, {}]>>
!y = tensor<5x3xf32, #mf.sharding<@pair, [{}, {}]>>
func.func @main(%w: !w {mf.weight, mf.name = "layer.w"}, %x: !columns,
                %bias: !y {mf.weight, mf.name = "bias"}) -> !y {
  %e = mf.exp %w : !w
  %p = mf.einsum "mk,kn->mn" %x, %e : (!columns, !w) -> !y
  %y = mf.add %p, %bias : !y
  return %y : !y
}"""
)

# Adds x to the state, and gives the new state and its negation.
ACCUMULATE = (
    HEADER
    + """func.func @main(%total: !rows {mf.alias = 0, mf.name = "total"}, %x: !rows)
    -> (!rows, !columns) {
  %new = mf.add %total, %x : !rows
  %negated = mf.neg %new : !rows
  %moved = mf.reshard %negated : !rows to !columns
  return %new, %moved : !rows, !columns
}"""
)

# A custom call without factors needs its operand whole.
GATHERING = (
    HEADER
    + """func.func @main(%x: !rows) -> tensor<5x7xf32> {
  %y = mf.custom_call "sort"(%x) : (!rows) -> tensor<5x7xf32>
  return %y : tensor<5x7xf32>
}"""
)


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_holds(array, expected):
    """The whole tensor, and every replica of every shard, to float32's rounding."""
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(array.numpy(), expected, rtol=1e-5, atol=1e-5)
    boxes = array.sharding.boxes(array.shape)
    for device, shard in array.shards.items():
        np.testing.assert_allclose(shard, expected[boxes[device]], rtol=1e-5, atol=1e-5)
