"""Files that a release wrote still open and give the right results. They are never regenerated."""

import platform
from pathlib import Path

import numpy as np
import pytest

import meshfuse as mf

VERSION_1, VERSION_2 = (Path(__file__).parent / "Inputs" / name for name in ("v1", "v2"))


def assert_computes_the_program(exe):
    random = np.random.default_rng(0)
    shapes = [(5, 12), (5,), (12, 7), (7, 12)]
    # Small integers keep every sum exact.
    x, total, up, down = (random.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    want = x
    for _ in range(2):
        want = abs(want @ (2 * up)) @ down

    y, new_total = exe.bind(up, down)(x, total)
    assert len(y.shards) == 2
    for replica in y.shards.values():
        np.testing.assert_array_equal(replica, want)
    np.testing.assert_array_equal(new_total.numpy(), total + want.sum(1) * np.arange(1, 6))


def test_executable_of_version_1(target):
    if target == "cpu" and platform.machine() != "x86_64":
        pytest.skip("the stored executable holds x86-64 code")
    path = VERSION_1 / f"{target}.mfx"
    assert path.read_bytes()[4:8] == (1).to_bytes(4, "little")
    assert_computes_the_program(mf.load(path))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the executable holds x86-64 code")
def test_executable_of_version_2():
    path = VERSION_2 / "cpu.mfx"
    assert path.read_bytes()[4:8] == (2).to_bytes(4, "little")
    x = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    np.testing.assert_array_equal(mf.load(path)(x).numpy(), 2 * x)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the executable holds x86-64 code")
def test_saved_check(run):
    replayed = run("meshfuse-replay", VERSION_1.with_name("check-v1"))
    assert "1 of 1 programs passed" in replayed.stdout


def test_ir_of_version_1(target):
    assert_computes_the_program(mf.compile(VERSION_1 / "program.mlir", target))
