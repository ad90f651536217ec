"""Calls, weights, state and donation, on CPUs and emulated GPUs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sample_programs import (
    ACCUMULATE,
    COLUMNS,
    DOUBLE,
    HEADER,
    LINEAR,
    ROWS,
    assert_holds,
    random,
)

import meshfuse as mf

X, W, BIAS = random(5, 7), random(7, 3, seed=1), random(5, 3, seed=2)


def test_arrays_and_host_tensors_give_the_same(target):
    double = mf.compile(DOUBLE, target)
    renamed = mf.Mesh({"y": 2}).shard("y", None)
    arrays = [mf.distribute(X, ROWS, target), mf.distribute(X, renamed, target)]
    for x in [X, np.asfortranarray(X), X.tolist(), mf.distribute(X, ROWS), *arrays]:
        assert_holds(double(double(x)), 4 * X)


def test_results_outlive_later_runs_and_their_executable(target):
    double = mf.compile(DOUBLE, target)
    results = [double(X + step) for step in range(6)]
    del double
    gc.collect()
    for step, result in enumerate(results):
        assert_holds(result, 2 * (X + step))


def test_a_returned_argument_does_not_alias_the_callers_tensor():
    same = mf.compile(HEADER + "func.func @main(%x: !rows) -> !rows { return %x : !rows }")
    x = X.copy()
    result = same(x)
    x[:] = 0
    assert_holds(result, X)


def test_weights_may_come_with_each_call(target):
    linear = mf.compile(LINEAR, target)
    assert [argument.role for argument in linear.arguments] == ["weight", "input", "weight"]
    assert_holds(linear(W, X, BIAS), X @ np.exp(W) + BIAS)
    assert_holds(linear(-W, X, BIAS), X @ np.exp(-W) + BIAS)
    assert_holds(linear.bind(bias=-BIAS)(W, X), X @ np.exp(W) - BIAS)


def test_weights_are_copied_and_rebound(target):
    bias = BIAS.copy()
    linear = mf.compile(LINEAR, target).bind(W, bias)
    bias[:] = 0
    assert_holds(linear(X), X @ np.exp(W) + BIAS)
    assert_holds(linear.bind(bias=-BIAS)(X), X @ np.exp(W) - BIAS)
    assert_holds(linear.bind({"layer.w": -W, 2: BIAS})(X), X @ np.exp(-W) + BIAS)


def test_weights_are_shared_and_released(target):
    platform = mf.Platform(target)
    first = mf.compile(LINEAR, platform).bind(W, BIAS)
    second = mf.compile(LINEAR, platform).bind(first.bound)
    shared = platform.allocated_bytes
    second.bind(-W, BIAS)
    assert platform.allocated_bytes == shared + 2 * W.nbytes + 2 * BIAS.nbytes
    second.bind(first.bound).release_weights()
    first.release_weights()
    assert (platform.allocated_bytes, first.bound) == (shared - W.nbytes, {})
    del first
    assert_holds(second(X), X @ np.exp(W) + BIAS)


def test_state_is_updated_in_place(target):
    accumulate = mf.compile(ACCUMULATE, target)
    total = mf.zeros(X.shape, X.dtype, ROWS, target)
    accumulate(total, X)
    new, negated = accumulate(total, X)
    assert new is total
    assert_holds(total, 2 * X)
    assert_holds(negated, -2 * X)
    start = X.copy()
    assert_holds(accumulate(start, X)[0], 2 * X)
    np.testing.assert_array_equal(start, X)


def test_bound_state_is_shared_and_reset(target):
    first = mf.compile(ACCUMULATE, target).reset_state()
    second = mf.compile(ACCUMULATE, target).bind(first.bound)
    first(X)
    assert_holds(second(X)[1], -2 * X)
    second.reset_state()
    assert_holds(first(X)[1], -X)


def test_donation(target):
    linear = mf.compile(LINEAR, target)
    x = mf.distribute(X, COLUMNS, target)
    assert_holds(linear(W, x, BIAS, donate=[1]), X @ np.exp(W) + BIAS)
    assert x.donated
    for use in [x.numpy, x.wait, lambda: x.shards, lambda: linear(W, x, BIAS)]:
        with pytest.raises(mf.RunError, match="donated"):
            use()
    host = X.copy()
    assert_holds(mf.compile(DOUBLE, target)(host, donate=[0]), 2 * X)
    np.testing.assert_array_equal(host, X)


def test_threads_share_executables(target):
    double, linear = mf.compile(DOUBLE, target), mf.compile(LINEAR, target)

    def work(seed):
        x, w = random(5, 7, seed=seed), random(7, 3, seed=seed)
        for _ in range(10):
            assert_holds(double(x), 2 * x)
            assert_holds(linear(w, x, BIAS), x @ np.exp(w) + BIAS)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda e: e(W, X), mf.ArgumentError, r"2 values for the arguments \['layer.w', 1, 'bias'"),
        (lambda e: e.bind(W, BIAS)(W, X, BIAS), mf.ArgumentError, "'bias'. are bound"),
        (lambda e: e.bind(W), mf.ArgumentError, "1 values for the weights"),
        (lambda e: e.bind(w=W), mf.ArgumentError, "'w' is not among the weights and state"),
        (lambda e: e.bind({1: X}), mf.ArgumentError, "1 is not among the weights and state"),
        (lambda e: e.bind(bias=W), mf.ArgumentError, r'argument 2 \("bias", at <program>:\d+'),
        (lambda e: e(W, None, BIAS), mf.ArgumentError, "argument 1 .* cannot read a NoneType"),
        (lambda e: e(W, X, BIAS, donate=[0]), mf.ArgumentError, "cannot donate 0"),
        (
            lambda e: e(W, X.astype(np.float64), BIAS),
            mf.ArgumentError,
            r"must be float32\[5, 7\], but is float64\[5, 7\]",
        ),
        (lambda e: e(W, mf.distribute(W, COLUMNS), BIAS), mf.ArgumentError, r"is float32\[7, 3\]"),
        (
            lambda e: e(W, mf.distribute(X, ROWS), BIAS),
            mf.ShardingError,
            r"as .*shard\(None, 'x'\), but is sharded as .*shard\('x', None\); Array.reshard",
        ),
        (lambda e: e.bind(mf.distribute(W, COLUMNS), BIAS), mf.ShardingError, "layer.w"),
        (
            lambda e: e(W, mf.distribute(X, COLUMNS, mf.Platform("cpu")), BIAS),
            mf.ArgumentError,
            "target=exe.platform",
        ),
    ],
)
def test_wrong_arguments_are_refused_and_harmless(use, error, message):
    linear = mf.compile(LINEAR)
    with pytest.raises(error, match=message):
        use(linear)
    assert_holds(linear.bind(W, BIAS)(X), X @ np.exp(W) + BIAS)


def test_state_cannot_be_an_input_too():
    total = mf.distribute(X, ROWS)
    with pytest.raises(mf.RunError, match="shares memory with argument 1"):
        mf.compile(ACCUMULATE)(total, total)


def test_gpus_from_an_iterator_are_kept():
    assert repr(mf.Platform("cuda", gpus=reversed([2, 5]))) == "Platform('cuda', gpus=[5, 2])"


@pytest.mark.usefixtures("emulated_gpus")
def test_devices_map_to_gpus():
    result = mf.compile(LINEAR, mf.Platform("cuda", gpus=[5, 2]))(W, X, BIAS)
    assert [result.shard(device).__dlpack_device__()[1] for device in (0, 1)] == [5, 2]
    assert_holds(result, X @ np.exp(W) + BIAS)
    with pytest.raises(mf.RunError, match="GPU"):
        mf.compile(DOUBLE, mf.Platform("cuda", gpus=[1000]))(X)
