"""The Builder's ops against NumPy, its programs, and its errors."""

import inspect
import math
import re

import ml_dtypes
import numpy as np
import pytest
from case_tables import MESH, as_list, assert_same, declare, evaluate, flatten, inputs_of, name_of

import meshfuse as mf
from meshfuse import ops

# These run unchanged on Values and on NumPy's arrays.
OPERATORS = [
    lambda f3_1, f5: (f3_1 + f5, f3_1 - f5, f3_1 * f5, f3_1 / f5, -f5, abs(f5)),
    lambda p5, h5: (2 + p5, 2 - p5, 3 / p5, 2**p5, p5**1.5, p5 * np.float32(2), h5 * 0.5),
    lambda f3_5: (np.arange(5, dtype=np.float32) - f3_5, np.ones((2, 3), np.float32) @ f3_5),
    lambda i9, i9b: (i9 // i9b, i9 % i9b, 20 // i9, -20 % i9, i9 * i9b - 2**40),
    lambda f9, f9b: (f9 // f9b, f9 % f9b),
    lambda i9, k9, m9: (i9 & 6, i9 | k9, i9 ^ k9, ~i9, i9 << k9, i9 >> k9, i9 >> 70, ~m9 & True),
    lambda s12, s12_1: (s12 == s12_1, s12 != s12_1, s12 < s12_1, s12 <= 1, s12 > 0, s12 >= s12_1),
    lambda f3_5, f5_7, f5: (f3_5 @ f5_7, f3_5 @ f5, f5 @ f5_7, f5 @ f5),
    lambda f2_1_3_5, f3_5_2, f5: (f2_1_3_5 @ f3_5_2, f5 @ f3_5_2, f2_1_3_5 @ f5),
    lambda f3_5_7: (f3_5_7[1], f3_5_7[-1, 1:, ::3], f3_5_7[..., None, -2], f3_5_7[None, 2:1]),
    lambda f5_7: (f5_7[::-1], f5_7[-2::-2, 9:2:-3], f5_7[1, 2], f5_7[-99:99], f5_7[np.int64(4)]),
    lambda f3_5: [*f3_5],
    lambda f3_4_5: (f3_4_5.T, f3_4_5.transpose(1, -1, 0), f3_4_5.reshape(-1, 6).reshape((5, 12))),
    lambda f3_4_5: (f3_4_5.sum(-1), f3_4_5.max((2, 0), keepdims=True), f3_4_5.min()),
    lambda p3_5, f3_0: (p3_5.mean(0), p3_5.prod(1), p3_5.mean(keepdims=True), f3_0.sum(1)),
    lambda f7: [(f7 * 9).astype(t) for t in (np.int32, bool, np.float16, ml_dtypes.bfloat16)],
]


def softmax(x, dim=-1):
    return np.exp(x) / np.exp(x).sum(dim, keepdims=True)


def attention(query, key, visible):
    key = key.repeat(query.shape[2] // key.shape[2], 2)
    scores = np.where(visible, np.einsum("bshd,bthd->bhst", query, key) / 2, -np.inf)
    return np.einsum("bhst,bthd->bshd", softmax(scores), key)


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added(x, key, value):
    x = x.copy()
    np.add.at(x, key, value)
    return x


erf = np.vectorize(math.erf, otypes=[np.float32])
UNARY = ["floor", "ceil", "round", "sign", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin"]
EQUATIONS = ["ab,bc", "ab,bc->", "ab,cb->ca", "...b,bc->c...", "aa,ab->b", "aa,bb->ab", "ab,ab->a"]

# Each case, and what NumPy does with the same inputs.
FUNCTIONS = {
    lambda p7: [getattr(ops, f)(p7) for f in UNARY]: lambda x: [getattr(np, f)(x) for f in UNARY],
    lambda p7: (ops.cos(p7), ops.rsqrt(p7), ops.erf(p7), ops.sigmoid(p7)): lambda x: (
        (np.cos(x), x**-0.5, erf(x), 1 / (1 + np.exp(-x)))
    ),
    lambda f7: (ops.gelu(f7), ops.gelu_tanh(f7)): lambda x: (
        x / 2 * (1 + erf(x / 2**0.5)),
        x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ),
    lambda s12, m3_1: (ops.maximum(s12, 0), ops.minimum(1, s12), ops.where(m3_1, 2, s12)): (
        lambda x, m: (np.maximum(x, 0), np.minimum(1, x), np.where(m, 2, x))
    ),
    lambda i7: (ops.div(i7, 2), ops.rem(i7, 2), ops.shift_right(i7, 60)): lambda x: (
        ((x / 2).astype(int), np.fmod(x, 2), np.where(x < 0, 15, 0))
    ),
    lambda f3_5, f3_2: (ops.concat([f3_5, f3_2], -1), ops.stack([f3_2, -f3_2], 1)): lambda a, b: (
        (np.concatenate([a, b], -1), np.stack([b, -b], 1))
    ),
    lambda f3_5: (*ops.split(f3_5, [2, 3], 1), ops.pad(f3_5, [(1, 0), (2, 3)], -np.inf)): (
        lambda x: (x[:, :2], x[:, 2:], np.pad(x, [(1, 0), (2, 3)], constant_values=-np.inf))
    ),
    lambda f3: (ops.broadcast_to(f3, (3, 2), [0]), ops.expand_dims(f3, (0, -1))): lambda x: (
        (x[:, None].repeat(2, 1), x[None, :, None])
    ),
    lambda f3_5, k3_2: (ops.gather(f3_5, k3_2, 1), ops.gather(f3_5, k3_2, 1, batch=1)): (
        lambda x, k: (x[:, k], np.take_along_axis(x, k, 1))
    ),
    lambda f5_3, k7, f7_3: [ops.scatter(f5_3, k7, f7_3, mode=m) for m in ("overwrite", "add")]: (
        lambda x, k, new: (written(x, k, new), added(x, k, new))
    ),
    lambda f7, k, f3: (ops.dynamic_slice(f7, k, 2), ops.dynamic_update(f7, k, f3)): (
        lambda x, k, new: (x[k : k + 2], written(x, slice(k, k + 3), new))
    ),
    lambda c3_5: (ops.argmax(c3_5, 0), ops.argmin(c3_5, -1), ops.scan("max", c3_5, 1)): lambda x: (
        (x.argmax(0), x.argmin(-1), np.maximum.accumulate(x, 1))
    ),
    lambda f3_5: (ops.softmax(f3_5, 0), ops.log_softmax(f3_5), ops.logsumexp(f3_5, 1)): lambda x: (
        (softmax(x, 0), np.log(softmax(x)), np.log(np.exp(x).sum(1)))
    ),
    lambda f3_5, f5: (ops.layer_norm(f3_5, f5, -f5, eps=0), ops.rms_norm(f3_5, f5, eps=1)): (
        lambda x, w: (
            (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * w - w,
            x / np.sqrt((x * x).mean(1, keepdims=True) + 1) * w,
        )
    ),
    lambda f3_5: ops.var(f3_5, 1, correction=1): lambda x: x.var(1, ddof=1),
    lambda f3_3, p3_3: [ops.einsum(equation, f3_3, p3_3) for equation in EQUATIONS]: lambda a, b: [
        np.einsum(equation, a, b) for equation in EQUATIONS
    ],
    lambda c3_5, c5: [ops.einsum(each, c3_5, c5, dtype="i32") for each in ("ab,b", "ab,c->")]: (
        lambda a, b: [np.einsum(each, a, b, dtype=np.int32) for each in ("ab,b", "ab,c->")]
    ),
    lambda f2_3_6_4, f2_5_3_4: ops.attention(f2_3_6_4, f2_5_3_4, f2_5_3_4, causal=True, offset=1): (
        lambda query, key: attention(query, key, np.tri(3, 5, 1, bool))
    ),
    lambda f1_3_2_4, f1_5_2_4, u5: ops.attention(f1_3_2_4, f1_5_2_4, f1_5_2_4, u5 > 1): (
        lambda query, key, order: attention(query, key, order > 1)
    ),
}
CASES = {case: case for case in OPERATORS} | FUNCTIONS


@pytest.fixture(scope="module")
def results():
    builder = mf.Builder(MESH)
    arrays, values = declare(builder, CASES)
    outputs = [as_list(case(*given)) for case, given in zip(CASES, values, strict=True)]
    got = iter(evaluate(builder, flatten(outputs), flatten(arrays)))
    return {case: [next(got) for _ in each] for case, each in zip(CASES, outputs, strict=True)}


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_equals_numpy(results, case):
    assert_same(results[case], as_list(CASES[case](*inputs_of(case))))


def test_constants_of_every_type_keep_their_values():
    numbers = np.random.default_rng(0).normal(0, 40, (300, 7))
    floats = (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)
    arrays = [numbers.astype(dtype).T for dtype in (*floats, np.int64, np.int32, np.int8)]
    arrays += [numbers > 0, np.zeros((0, 3), np.float32), np.float32([-0.0]), np.float32(2.5)]
    b = mf.Builder()
    values = [b.constant(array) for array in arrays]
    for dtype in floats:
        for number in (1e-5, -3, 1e30, -math.inf, math.nan):
            values.append(b.full((2,), number, dtype))
            with np.errstate(over="ignore"):
                arrays.append(np.full(2, number).astype(dtype))
    values += [b.full((), -(2**63), "i64"), b.iota((2, 3), -1, "f32")]
    arrays += [np.int64(-(2**63)), np.float32([[0, 1, 2]] * 2)]
    for got, wanted in zip(evaluate(b, values, []), arrays, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tobytes(),
        )


def test_random_numbers_are_uniform_and_ignore_the_sharding():
    b = mf.Builder(MESH)
    key = b.argument("key", (), "i64")
    split = ops.random_uniform(key, (101, 99)).constrain(MESH.shard("a", "b"))
    first, second = evaluate(b, [split, ops.random_uniform(key, (9999,))], [np.array(7)])
    np.testing.assert_array_equal(first.ravel(), second)
    counts, _ = np.histogram(second, 10, (0, 1))
    assert counts.sum() == 9999
    assert counts.min() > 900


def test_weights_and_state_live_across_runs():
    b = mf.Builder()
    x = b.argument("x", (3,))
    total = b.state("total", (3,), sharding=MESH.shard("a"))
    new = total + x * b.weight('the "scale"', ())
    assert (b.result(new.sum(), name="sum"), b.update(total, new)) == (0, 1)
    program = mf.compile(b)
    assert [each.role for each in program.arguments] == ["input", "state", "weight"]
    program.bind({'the "scale"': np.array(2, np.float32), "total": np.zeros(3, np.float32)})
    assert [program(np.float32([1, 2, 3]))[0].numpy() for _ in range(2)] == [12, 24]


def test_a_constraint_makes_the_communication_of_its_line():
    b = mf.Builder()
    x = b.argument("x", (5, 7), sharding=MESH.shard("a", None))
    line = inspect.currentframe().f_lineno + 1
    whole = ops.exp(x).constrain(MESH.replicated(2))
    with b.at("model.py", 12):
        b.result(whole[:, 0] + x.sum(), MESH.replicated(1))
    places = {each["location"] for each in mf.compile(b).report["communications"]}
    assert {place.rsplit(":", 1)[0] for place in places} == {f"{__file__}:{line}", "model.py:12"}


def test_a_function_is_traced_once_for_each_kind_of_call():
    b = mf.Builder(MESH)
    traces = []

    @b.function
    def layer(x, *, w, scale=1):
        traces.append((x.shape, scale))
        return ops.tanh(x @ w) * scale, x.sum()

    x, w = b.argument("x", (3, 5), sharding=MESH.shard("a", None)), b.argument("w", (5, 5))
    y, total = layer(layer(x, w=w)[0], w=w)
    row, _ = layer(y[0], w=w, scale=2)
    assert traces == [((3, 5), 1), ((5,), 2)]
    x, w = inputs_of(lambda f3_5, f5_5: None)
    first = np.tanh(x @ w)
    assert_same(
        evaluate(b, [row, total], [x, w]), [np.tanh(np.tanh(first @ w)[0] @ w) * 2, first.sum()]
    )


def test_a_function_tells_apart_arguments_that_python_calls_equal():
    b = mf.Builder(MESH)
    x = b.argument("x", ())
    over = b.function(lambda y, number: y / number)
    filled = b.function(lambda numbers: b.constant(numbers))
    outputs = [over(x, 0.0), over(x, -0.0), filled((1,)), filled((1.0,)), filled((True,))]
    wanted = [np.float32(np.inf), np.float32(-np.inf), [1], [1.0], [True]]
    assert_same(evaluate(b, outputs, [np.float32(1)]), wanted)


def test_a_custom_call_is_split_by_its_factors(run, tmp_path):
    b = mf.Builder()
    x = b.argument("x", (4, 8), sharding=MESH.shard("a", None))
    results = [((4, 8), "f32"), ((4,), "i32")]
    for y in b.custom_call("sort", [x], results, factors="b*->b*,b", config='{"up": 1}'):
        b.result(y)
    (tmp_path / "sort.mlir").write_text(b.text())
    printed = run("meshfuse-opt", tmp_path / "sort.mlir", "--mf-pipeline").stdout
    assert 'tensor<4xi32, #mf.sharding<@mesh0, [{"a"}]>>' in printed
    assert "mf.comm" not in printed


def recursive(b, x):
    forever = b.function(lambda y: forever(y))
    return forever(x)


MISTAKES = {
    "add: the shapes (3, 5) and (3,) do not broadcast": lambda b, x, k: x + x[:, 0],
    "mul: the element types f32 and i32 differ": lambda b, x, k: x * k,
    "add: the element types f32 and f64 differ": lambda b, x, k: x + np.ones(5),
    "i32 cannot hold 0.5": lambda b, x, k: k * 0.5,
    "i8 cannot hold 128": lambda b, x, k: b.full((), 128, "i8"),
    "use // or cast": lambda b, x, k: k / 2,
    "exp: takes f64, f32, f16, bf16, but not i32": lambda b, x, k: ops.exp(k),
    "but not str": lambda b, x, k: x + "1",
    "choose with ops.where": lambda b, x, k: 1 if x > 0 else 2,
    "the condition of where: takes i1": lambda b, x, k: ops.where(x, x, 0),
    "cannot multiply the shapes (3, 5) and (3, 5)": lambda b, x, k: x @ x,
    "the sizes 5 and 3 differ": lambda b, x, k: ops.einsum("ab,bc", x, x),
    "'abc' in 'abc->a' does not fit": lambda b, x, k: ops.einsum("abc->a", x),
    "needs distinct letters": lambda b, x, k: ops.einsum("ab->az", x),
    "reshape: (3, 5) cannot become (2, -1)": lambda b, x, k: x.reshape(2, -1),
    "rank 2 has no dimension 2": lambda b, x, k: x.sum(2),
    "names a dimension twice": lambda b, x, k: x.transpose(0, -2),
    "does not fit the dimensions": lambda b, x, k: ops.broadcast_to(x, (5,)),
    "may differ only in dimension 0": lambda b, x, k: ops.concat([x, x.T]),
    "index 3 is outside dimension 0": lambda b, x, k: x[3],
    "too many indices": lambda b, x, k: x[0, 0, 0],
    "look up with ops.gather": lambda b, x, k: x[k],
    "the updates must have the shape (5, 5)": lambda b, x, k: ops.scatter(x, k, x),
    "must share their first 1 dimensions": lambda b, x, k: ops.gather(x, k, 1, batch=1),
    "the offset must have the shape ()": lambda b, x, k: ops.dynamic_slice(x, k, 1),
    "needs tensors of rank 4": lambda b, x, k: ops.attention(x, x, x),
    "does not have the rank of the shape": lambda b, x, k: x.constrain(MESH.shard("a")),
    "do not divide the shape": lambda b, x, k: k.constrain(MESH.shard("a", units=[2])),
    "two arguments are named 'x'": lambda b, x, k: b.argument("x", ()),
    "the shape (-1,) has a size outside 0 to": lambda b, x, k: b.argument("y", (-1,)),
    "a sequence of integers, not (2.0,)": lambda b, x, k: b.argument("y", (2.0,)),
    "'mean' is not one of sum, prod, max, min": lambda b, x, k: ops.scan("mean", x, 0),
    "result: takes Values, but not ndarray": lambda b, x, k: b.result(np.ones(2)),
    "hashable arguments, but not list": lambda b, x, k: b.function(lambda y, n: y)(x, ([1],)),
    "belongs to another Builder": lambda b, x, k: x + mf.Builder().full((), 1),
    "pass it as an argument": lambda b, x, k: b.function(lambda y: y + x)(x),
    "calls itself": lambda b, x, k: recursive(b, x),
    "must have terms of the ranks": lambda b, x, k: b.custom_call(
        "f", [x], [((3,), "f32")], factors="a->a"
    ),
    "must come from this Builder's state()": lambda b, x, k: b.update(x, x),
    "the state 's' has no new value": lambda b, x, k: (b.result(b.state("s", ())), b.text()),
    "has no result": lambda b, x, k: b.text(),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_reported_at_once(message):
    b = mf.Builder()
    with pytest.raises(mf.Error, match=re.escape(message)):
        MISTAKES[message](b, b.argument("x", (3, 5)), b.argument("k", (5,), "i32"))
