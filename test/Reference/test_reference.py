"""The reference interpreter against NumPy, on every case of the conformance suite."""

import ml_dtypes
import numpy as np
import pytest
from harness.suite import FAMILIES, write_batches
from harness.suite.generators import threefry
from harness.suite.values import F64, FLOATS, wide
from safetensors.numpy import load_file

# Key, counter and result of Threefry-2x32-20, from Random123's known-answer tests.
THREEFRY_ANSWERS = [
    (0, 0, (0x6B200159, 0x99BA4EFE)),
    (2**64 - 1, 2**64 - 1, (0x1CB996FC, 0xBB002BE7)),
    (0x13198A2E03707344, 0x243F6A8885A308D3, (0xC4923A9C, 0x483DF7A0)),
]


def assert_same(got, want, is_exact, message):
    """Both sides compute in float64, so they differ by its rounding, and rarely by one step."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), message
    if is_exact or want.dtype not in FLOATS:
        np.testing.assert_array_equal(wide(got), wide(want), message)
        return
    step = 1e-14 if want.dtype == F64 else float(ml_dtypes.finfo(want.dtype).eps)
    np.testing.assert_allclose(wide(got), wide(want), step, 1e-14, err_msg=message)
    if want.dtype != F64:
        assert np.sum((got != want) & np.isfinite(wide(want))) <= 1, message


@pytest.mark.parametrize("family", FAMILIES)
def test_matches_numpy(run, tmp_path, family):
    stem = tmp_path / family
    batches = write_batches(FAMILIES[family](), stem)
    inputs = ["--inputs", f"{stem}.safetensors", "--split-input-file"]
    run("meshfuse-check", f"{stem}.mlir", *inputs, "--reference-only", "--save", stem)
    for number, cases in enumerate(batches):
        folder = stem / str(number)
        tolerances = (folder / "tolerances.txt").read_text().split()
        tensors = load_file(folder / "tensors.safetensors")
        for result, (case, tolerance) in enumerate(zip(cases, tolerances, strict=True)):
            got = tensors[f"run1.result{result}"]
            operands = [f"{x.dtype}{list(x.shape)}" for x in case.operands]
            assert_same(got, case.want, tolerance == "0", f"{case.op[:80]} on {operands}")


@pytest.mark.parametrize(("key", "counter", "words"), THREEFRY_ANSWERS)
def test_numpy_threefry_gives_the_published_answers(key, counter, words):
    """No tensor is large enough for these counters, so they reach the reference through NumPy."""
    assert tuple(int(word[0]) for word in threefry(key, [counter])) == words


def test_threefry_gives_the_published_answer(run, tmp_path):
    program = tmp_path / "bits.mlir"
    program.write_text("""
        func.func @main() -> tensor<i64> {
          %key = mf.constant dense<0> : tensor<i64>
          %bits = mf.random_bits %key : (tensor<i64>) -> tensor<i64>
          return %bits : tensor<i64>
        }""")
    run("meshfuse-check", program, "--reference-only", "--save", tmp_path)
    first, second = THREEFRY_ANSWERS[0][2]
    assert load_file(tmp_path / "tensors.safetensors")["run1.result0"] == first << 32 | second


def test_attention_without_depth_weighs_all_keys_alike(run, tmp_path):
    program = tmp_path / "attention.mlir"
    program.write_text("""
        !empty = tensor<1x2x1x0xf32>
        !values = tensor<1x2x1x1xf32>
        func.func @main(%q: !empty) -> !values {
          %v = mf.iota dim 1 : !values
          %y = mf.attention %q, %q, %v : (!empty, !empty, !values) -> !values
          return %y : !values
        }""")
    run("meshfuse-check", program, "--reference-only", "--save", tmp_path)
    assert load_file(tmp_path / "tensors.safetensors")["run1.result0"].ravel().tolist() == [0.5] * 2
