"""Runs a table of small cases as one program, and gives each case's results.

A case is a lambda whose parameters name its inputs: a letter for the kind of values, then the sizes
with `_` between them, then perhaps a letter to tell two apart. `f3_4` is a 3x4 matrix of floats.
"""

import inspect
import random
import re
import warnings
import zlib

import ml_dtypes
import numpy as np

import meshfuse as mf

MESH = mf.Mesh({"a": 2, "b": 2}, devices=[2, 0, 3, 1])
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -2.5, 30.0, -30.0]

KINDS = {
    "f": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "p": lambda rng, shape: rng.uniform(0.25, 3, shape).astype(np.float32),  # positive
    "s": lambda rng, shape: rng.permuted(np.resize(np.float32(SPECIAL), shape)),
    "d": lambda rng, shape: rng.normal(size=shape),
    "h": lambda rng, shape: rng.normal(size=shape).astype(np.float16),
    "g": lambda rng, shape: rng.normal(size=shape).astype(ml_dtypes.bfloat16),
    "i": lambda rng, shape: rng.choice([-9, -4, -3, -1, 1, 2, 3, 7], shape),  # never zero
    "j": lambda rng, shape: rng.integers(-9, 9, shape, np.int32),
    "c": lambda rng, shape: rng.choice(np.int8([-128, -77, -1, 0, 5, 100, 127]), shape),
    "k": lambda rng, shape: rng.integers(0, 3, shape),  # indices into three or more
    "n": lambda rng, shape: rng.integers(-3, 3, shape),  # the same, from either end
    "u": lambda rng, shape: rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1),
    "m": lambda rng, shape: rng.random(shape) < 0.6,
}

TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


def name_of(case):
    """The lambda's text, for a test's id."""
    lines, _ = inspect.findsource(case)
    return lines[case.__code__.co_firstlineno - 1].strip().removeprefix("lambda").strip(" ,:")


def inputs_of(case):
    """The case's inputs as arrays, the same ones each time."""
    rng = np.random.default_rng(zlib.crc32(name_of(case).encode()))
    return [
        np.asarray(KINDS[name[0]](rng, tuple(map(int, re.findall(r"\d+", name)))))
        for name in inspect.signature(case).parameters
    ]


def shardings_of(case, inputs):
    """Random splits for half of the cases. The sizes are odd and small, so shards are uneven."""
    rng = random.Random(name_of(case))
    axes = list(MESH.axes) if rng.random() < 0.5 else []
    shardings = []
    for array in inputs:
        places = {axis: rng.randrange(array.ndim + 1) for axis in rng.sample(axes, len(axes))}
        dims = [[axis for axis in places if places[axis] == dim] for dim in range(array.ndim)]
        shardings.append(MESH.shard(*dims))
    return shardings


def declare(builder, cases):
    """The inputs of every case as arrays, and as arguments of `builder`."""
    arrays = [inputs_of(case) for case in cases]
    values = [
        [
            builder.argument(f"{number}.{place}", array.shape, array.dtype, sharding)
            for place, (array, sharding) in enumerate(
                zip(inputs, shardings_of(case, inputs), strict=True)
            )
        ]
        for number, (case, inputs) in enumerate(zip(cases, arrays, strict=True))
    ]
    return arrays, values


def flatten(lists):
    return [item for items in lists for item in items]


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def evaluate(builder, outputs, arrays):
    """Makes `outputs` the results, and gives their values."""
    for output in outputs:
        builder.result(output)
    with warnings.catch_warnings():
        # Random shardings ask for gathers.
        warnings.simplefilter("ignore", mf.CompileWarning)
        program = mf.compile(builder, cache=False)
    return [result.numpy() for result in as_list(program(*arrays))]


def assert_same(got, wanted):
    """Equal shapes, types and integers, and floats within the tolerance of their type."""
    assert len(got) == len(wanted)
    for ours, theirs in zip(got, map(np.asarray, wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.name not in TOLERANCES:
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance, exact = TOLERANCES[ours.dtype.name], theirs.astype(np.float64)
        sizes = np.abs(exact[np.isfinite(exact) & (exact != 0)])
        typical = np.quantile(sizes, 0.75) if sizes.size else 1
        np.testing.assert_allclose(ours.astype(np.float64), exact, tolerance, tolerance * typical)
