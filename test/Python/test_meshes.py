"""Meshes and shardings as values, as IR and as pictures."""

import pickle

import pytest
from sample_programs import GRID, PAIR

import meshfuse as mf


def test_identity_includes_the_order_of_axes_and_devices():
    mesh = mf.Mesh({"a": 2, "b": 2})
    assert {mesh, mf.Mesh({"a": 2, "b": 2}, [0, 1, 2, 3])} == {mesh}
    assert len({mesh, GRID, mf.Mesh({"b": 2, "a": 2})}) == 3
    assert mesh.shard(("a", "b")) != mesh.shard(("b", "a"))
    assert pickle.loads(pickle.dumps(GRID.shard("a"))) == GRID.shard(["a"])


@pytest.mark.parametrize(
    "sharding",
    [
        GRID.shard(("b", "a"), None),
        GRID.shard(None, "a", units=(1, 3), partial="b", reduction="max"),
        mf.Mesh({}, [3]).replicated(2),
        mf.Mesh({'é"\\\n': 2}).shard('é"\\\n', None),
    ],
)
def test_the_compiler_and_python_read_what_is_printed(sharding):
    tensor = f"tensor<5x6xf32, {sharding.ir('m')}>"
    main = f"func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}"
    assert mf.compile(f"{sharding.mesh.ir('m')}\n{main}").arguments[0].sharding == sharding
    assert eval(repr(sharding), vars(mf)) == sharding


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mf.Mesh([2, 2]), "takes names and sizes"),
        (lambda: mf.Mesh({"x": 0}), "the size of axis 'x' is 0"),
        (lambda: mf.Mesh({"x": 2.0}), "must be an integer"),
        (lambda: mf.Mesh({"x": 1 << 20, "y": 2}), "the number of devices"),
        (lambda: mf.Mesh({"x": 2}, [0]), "2 places, but 1 devices"),
        (lambda: mf.Mesh({"x": 2}, [1, 1]), "device 1 is used twice"),
        (lambda: mf.Mesh({"x": 2}, [0, -1]), "a device is -1"),
        (lambda: PAIR.shard("y"), "'y' is not an axis of"),
        (lambda: PAIR.shard(0), "expected None, an axis name"),
        (lambda: PAIR.shard("x", partial="x"), "axis 'x' is used twice"),
        (lambda: PAIR.shard("x", units=(1, 1)), "1 dimensions, but 2 units"),
        (lambda: PAIR.shard(partial="x", reduction="mean"), "'mean' is not in"),
        (lambda: PAIR.shard("x", units=[4]).boxes([6]), "unit 4 does not divide"),
        (lambda: PAIR.shard("x").boxes([6, 2]), "has 1 dimensions, but the tensor has 2"),
    ],
)
def test_what_is_malformed_is_refused(make, message):
    with pytest.raises(mf.ShardingError, match=message):
        make()


def test_pictures():
    assert GRID.shard("a", None).picture((5, 4)).splitlines()[1:] == [
        "  0:4",
        "┌──────┐",
        "│ 3, 1 │ 0:3",
        "├──────┤",
        "│ 0, 2 │ 3:5",
        "└──────┘",
    ]
    assert GRID.shard("a", partial="b").picture([1]).splitlines()[2:] == [
        "┌──────┐",
        "│ 3, 1 │",
        "└──────┘",
        "each part is a pending sum over ('b',)",
        "empty on 0, 2",
    ]
    stacked = PAIR.shard("x", None, None).picture((3, 4, 4))
    assert stacked.index("[0:2, :, :]") < stacked.index("│  0  │") < stacked.index("[2:3, :, :]")
    assert "│ 0, 1 │" in PAIR.shard().picture(())
