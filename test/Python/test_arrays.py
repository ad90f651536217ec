"""Arrays, on CPUs and emulated GPUs, against NumPy."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from sample_programs import COLUMNS, GRID, PAIR, ROWS, assert_holds, random

import meshfuse as mf

DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int64, np.int32, np.int8, bool]


@pytest.mark.parametrize("dtype", DTYPES)
def test_uneven_shards_on_permuted_devices(target, dtype):
    whole = np.arange(60).reshape(10, 6).astype(dtype)
    array = mf.distribute(whole, GRID.shard(("a", "b"), None), target).wait()
    assert (array.shape, array.dtype, array.devices) == ((10, 6), dtype, [3, 1, 0, 2])
    np.testing.assert_array_equal(array.numpy(), whole, strict=True)
    for device, part in {3: whole[:3], 1: whole[3:5], 0: whole[5:8], 2: whole[8:]}.items():
        np.testing.assert_array_equal(array.shards[device], part, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (1, 5)])
def test_scalars_and_empty_shards(target, shape):
    whole = np.asarray(random(*shape))
    array = mf.distribute(whole, GRID.shard(*["a", "b"][: len(shape)]), target)
    assert_holds(array, whole)
    assert_holds(mf.Array.from_shards(array.shards, shape, array.sharding, target), whole)


def unaligned(tensor):
    packed = np.zeros(tensor.shape, [("pad", np.int8), ("value", tensor.dtype)])
    packed["value"] = tensor
    return packed["value"]


@pytest.mark.parametrize(
    "view",
    [
        np.transpose,
        lambda x: x[::-1, ::2],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x.astype(">f4"),
        unaligned,
    ],
)
def test_strided_and_foreign_layouts(target, view):
    tensor = view(random(5, 7))
    assert_holds(mf.distribute(tensor, GRID.shard("b", "a"), target), np.array(tensor, np.float32))


def test_addends_are_reduced(target):
    addends = {0: np.float32([1, 5]), 1: np.float32([2, 3])}
    for reduction, expected in {"sum": [3, 8], "prod": [2, 15], "max": [2, 5]}.items():
        sharding = PAIR.shard(None, partial="x", reduction=reduction)
        array = mf.Array.from_shards(addends, [2], sharding, target)
        assert array.numpy().tolist() == expected
        assert_holds(array.reshard(PAIR.shard("x")), np.float32(expected))
        assert mf.distribute(addends[0], sharding, target).numpy().tolist() == [1, 5]


@pytest.mark.parametrize(
    "wanted", [ROWS, COLUMNS, GRID.shard("b", "a"), mf.Mesh({}, [5]).replicated(2)]
)
def test_reshard(target, wanted):
    moved = mf.distribute(random(5, 7), ROWS, target).reshard(wanted)
    assert moved.sharding == wanted
    assert_holds(moved, random(5, 7))


def test_assign(target):
    array = mf.zeros((5, 7), np.float32, COLUMNS, target)
    assert_holds(array, np.zeros((5, 7), np.float32))
    array.assign(random(5, 7))
    assert_holds(array, random(5, 7))
    array.assign(3)
    assert_holds(array, np.full((5, 7), 3, np.float32))


def test_assign_from_a_view_of_itself():
    whole = random(6, 6)
    array = mf.distribute(whole, ROWS, copy=False)
    array.assign(whole.T)
    assert_holds(array, random(6, 6).T)


def test_memory_is_shared_only_on_request():
    whole = random(5, 7)
    copied, shared = mf.distribute(whole, ROWS), mf.distribute(whole, ROWS, copy=False)
    copied.numpy()[:] = copied.shards[0][:] = whole[:] = 1
    del whole
    assert_holds(copied, random(5, 7))
    assert_holds(shared, np.ones((5, 7), np.float32))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mf.distribute(np.zeros((2, 2), np.uint16), ROWS), "uint16 is not one of"),
        (lambda: mf.distribute("text", ROWS), "cannot read a str"),
        (lambda: mf.distribute([[1], [1, 2]], ROWS), "cannot read a list"),
        (lambda: mf.distribute(random(2, 2), PAIR), "expected a sharding"),
        (lambda: mf.distribute(random(2, 2), ROWS, "tpu"), "not 'tpu'"),
        (lambda: mf.distribute(random(2, 2), COLUMNS, copy=False), "shards contiguous"),
        (lambda: mf.distribute(np.broadcast_to(1.0, (1, 1)), ROWS, copy=False), "writable"),
        (lambda: mf.zeros((2, -1), "f32", ROWS), "outside 0 to"),
        (lambda: mf.zeros((1 << 24, 1 << 24), "f32", ROWS), "allocate"),
        (lambda: mf.zeros((2, 2), "i8", ROWS).assign(0.5), "do not fit int8"),
        (lambda: mf.zeros((2, 2), "i8", ROWS).shard(2), r"shards on \[0, 1\], not on 2"),
        (lambda: mf.Array.from_shards({0: random(1, 2)}, (2, 2), ROWS), r"shards of \[0, 1\]"),
        (
            lambda: mf.Array.from_shards({0: random(1, 2), 1: random(2, 2)}, (3, 2), ROWS),
            r"device 0 must be float32\[2, 2\], but is float32\[1, 2\]",
        ),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(mf.Error, match=message):
        make()


@pytest.fixture
def checkpoint(tmp_path):
    save_file({"w": random(5, 7), "odd": np.zeros(2, np.uint16)}, tmp_path / "1.safetensors")
    save_file({"half": random(5, 7).astype(ml_dtypes.bfloat16)}, tmp_path / "2.safetensors")
    files = {"w": "1.safetensors", "odd": "1.safetensors", "half": "2.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return tmp_path


def test_checkpoints(target, checkpoint):
    rounded = random(5, 7).astype(ml_dtypes.bfloat16).astype(np.float32)
    for paths in [[checkpoint], checkpoint.glob("*.json"), checkpoint.glob("*.safetensors")]:
        tensors = mf.Checkpoint(*paths)
        assert sorted(tensors) == ["half", "odd", "w"]
        assert_holds(tensors.distribute("w", COLUMNS, target), random(5, 7))
        assert_holds(tensors.distribute("half", GRID.shard("a", None), target, np.float32), rounded)


def test_what_a_checkpoint_lacks(checkpoint):
    tensors = mf.Checkpoint(checkpoint)
    assert tensors.get("v") is None
    assert not tensors["w"].flags.writeable
    with pytest.raises(mf.FileError, match="no tensor 'v' in"):
        tensors.distribute("v", ROWS)
    with pytest.raises(mf.FileError, match="U16"):
        tensors["odd"]
    with pytest.raises(mf.FileError, match="in an earlier file too"):
        mf.Checkpoint(checkpoint, checkpoint / "2.safetensors")
    with pytest.raises(mf.FileError, match="absent"):
        mf.Checkpoint(checkpoint / "absent")
