"""Calls of compiled functions and modules: their structure, shardings, weights and state."""

import gc

import numpy as np
import pytest
import torch
from hf_models import relative_error
from torch import nn

import meshfuse as mf
import meshfuse.torch
from meshfuse.torch import to_torch

MESH = mf.Mesh({"tp": 3}, devices=[2, 0, 1])
ROWS, COLUMNS, WHOLE = MESH.shard("tp", None), MESH.shard(None, "tp"), MESH.replicated(2)
X, Y = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(got, want):
    torch.testing.assert_close(to_torch(got), want, rtol=1e-5, atol=1e-6)


def test_nested_inputs_outputs_and_keywords():
    def function(pair, *, scale, extra=None):
        return {"sum": pair["a"] + pair["b"][0] * scale, "rest": (extra.T, None, 3)}

    pair = {"a": X, "b": [Y]}
    exe = mf.torch.compile(
        function,
        (pair,),
        {"scale": 2.0, "extra": Y},
        in_shardings={"pair": {"a": ROWS}, "extra": COLUMNS},
        out_shardings={"sum": COLUMNS},
    )
    got = exe(extra=X, scale=2.0, pair=pair)
    assert_same(got, function(pair, scale=2.0, extra=X))
    assert [got["sum"].sharding, got["rest"][0].sharding] == [COLUMNS, ROWS]
    assert [argument.name for argument in exe.executable.arguments] == [
        "pair.a",
        "pair.b.0",
        "extra",
    ]
    assert len(exe.executables) == 1
    assert_same(exe(pair, scale=3.0, extra=X), function(pair, scale=3.0, extra=X))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_tensors_ndarrays_and_arrays(dtype):
    x, y = (X * 3).to(dtype), (Y * 3).to(dtype).T.contiguous().T
    exe = mf.torch.compile(torch.mul, (x, y), in_shardings=[ROWS, ROWS])
    array = mf.distribute(y, ROWS)
    for given in (y, array, array.numpy()):
        assert_same(exe(x, given), x * y)
    assert len(exe.executables) == 1


def test_one_example_tensor_may_stand_for_two_inputs():
    assert_same(mf.torch.compile(torch.sub, (X, X))(X, Y), X - Y)


def test_an_example_array_gives_its_sharding_and_the_program_saves(tmp_path):
    array = mf.distribute(X, COLUMNS)
    exe = mf.torch.compile(lambda x: x.sum(1) + torch.tensor([1.0, 2, 3, 4, 5]), array)
    assert [step["kind"] for step in exe.report["communications"]] == ["all-reduce"]
    exe.save(tmp_path / "sum.mfx")
    assert_same(mf.load(tmp_path / "sum.mfx")(array), X.sum(1) + torch.arange(1, 6))


def test_constrain():
    def function(x):
        return mf.torch.constrain(x.exp(), COLUMNS) + 1

    exe = mf.torch.compile(function, X, in_shardings=[ROWS])
    assert exe(X).sharding == COLUMNS
    assert_same(exe(X), X.exp() + 1)
    (step,) = exe.report["communications"]
    assert step["kind"] == "all-to-all"
    assert __file__ in step["location"]
    assert_same(function(X), X.exp() + 1)


class Tied(nn.Module):
    """Its second matrix is two fused ones, with four heads each."""

    def __init__(self):
        super().__init__()
        self.first, self.fused, self.last = nn.Linear(8, 8), nn.Linear(8, 16), nn.Linear(8, 8)
        self.last.weight = self.first.weight

    def forward(self, x):
        a, b = self.fused(self.first(x)).chunk(2, dim=-1)
        return self.last((a * b).unflatten(-1, (4, 2)).softmax(-1).flatten(-2))


def test_weights_are_stored_once_and_come_back_whole():
    module = Tied()
    shardings = {"last.weight": COLUMNS, "fused.weight": ROWS}
    exe = mf.torch.compile(module, X, param_shardings=shardings)
    bound = dict(exe.executable.bound)
    assert {name: x.sharding for name, x in bound.items() if "weight" in name} == {
        "first.weight": MESH.shard(None, "tp", units=(1, 2)),
        "fused.weight[0:8]": MESH.shard("tp", None, units=(2, 1)),
        "fused.weight[8:16]": MESH.shard("tp", None, units=(2, 1)),
    }
    assert_same(exe(X), module(X))
    assert_same(exe(X[:2]), module(X[:2]))
    assert len(exe.executables) == 2
    assert all(array is bound[name] for name, array in exe.executable.bound.items())
    torch.testing.assert_close(exe.state_dict(), dict(module.state_dict()), rtol=0, atol=0)


def test_rebinding_reaches_every_program():
    module, other = Tied(), Tied()
    exe = mf.torch.compile(module, X, param_shardings={"fused.weight": ROWS})
    exe(X[:2])
    exe.bind(other.state_dict())
    for x in (X, X[:2], X[:3]):
        assert_same(exe(x), other(x))
    with pytest.raises(mf.ArgumentError, match=r"'last\.bias' has the shape \(8,\)"):
        exe.bind({"first.bias": X[0], "last.bias": X})
    with pytest.raises(mf.ArgumentError, match=r"'fuse\.bias'; the nearest names are fused\.bias"):
        exe.bind({"fuse.bias": X})
    assert_same(exe(X), other(X))


def test_a_function_names_the_modules_and_tensors_that_it_uses():
    layer, table = nn.Linear(8, 4), {"offset": torch.randn(4, 5).T}

    def function(x):
        return layer(x) + table["offset"], layer.weight, x

    exe = mf.torch.compile(function, X, param_shardings={"layer.weight": ROWS, "*.offset": COLUMNS})
    assert exe(X)[0].sharding == COLUMNS
    assert_same(exe(X), function(X))


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(8))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x, record=True):
        if record:
            self.total.add_(x.sum(0))
            self.calls = self.calls + 1
        return x + self.total.exp().log()

    def mean(self):
        return self.total / self.calls


def test_state_stays_on_the_devices_and_is_read_reset_and_shared():
    module, eager = Running(), Running()
    exe = mf.torch.compile(module, X, param_shardings={"total": MESH.shard("tp")})
    mean = mf.torch.compile(module.mean, (), share=exe)
    total = exe.state["total"]
    for x in (X, Y[:2], X):
        assert_same(exe(x), eager(x))
        assert_same(mean(), eager.mean())
    assert exe.state["total"] is total is mean.state["total"]
    assert_same(exe.state, dict(eager.state_dict()))
    assert module.calls == 0
    exe.reset_state()
    assert_same(exe(Y), Running()(Y))
    exe.bind({"total": X[0], "calls": torch.tensor(2)})
    assert_same(mean(), X[0] / 2)
    with pytest.raises(mf.ArgumentError, match="nothing to share"):
        mf.torch.compile(eager, X, share=exe)


def test_a_weight_that_a_later_program_changes_does_not_go_stale():
    eager = Running()
    exe = mf.torch.compile(Running(), (X, False), in_shardings=[COLUMNS, None])
    for record in (False, True, False, True, False):
        assert_same(exe(X, record), eager(X, record))


def test_the_mode_of_an_inner_module_is_followed():
    norm = nn.BatchNorm1d(8, momentum=0)
    module = nn.Sequential(nn.Sequential(norm)).eval()
    exe = mf.torch.compile(module, X)
    for is_training in (True, False):
        norm.train(is_training)
        assert_same(exe(X), module(X))


def test_huge_indices_do_not_wrap_around_into_range():
    inputs = X, torch.tensor([2**62, -(2**62), -1]), torch.tensor([1, 1, 1])
    exe = mf.torch.compile(lambda x, rows, columns: x[rows, columns], inputs)
    assert exe(*inputs).numpy().tolist() == [0, 0, X[-1, 1].item()]


class Delay(nn.Module):
    def __init__(self, is_buffer):
        super().__init__()
        self.last = nn.Buffer(Y.clone()) if is_buffer else Y.clone()

    def forward(self, x):
        previous, self.last = self.last, x
        return previous


def test_an_assignment_is_a_change_or_an_error():
    exe = mf.torch.compile(nn.Sequential(Delay(is_buffer=True)), X)
    assert_same([exe(X), exe(2 * X), exe(X)], [Y, X, 2 * X])
    with pytest.raises(mf.CompileError, match=r"changes the shape or the type of '0\.last'"):
        exe(X[:2])
    module = Delay(is_buffer=False)
    with pytest.raises(mf.CompileError, match="changes 'last', so it must be registered"):
        mf.torch.compile(module, X)
    assert torch.equal(module.last, Y)


def test_state_cannot_be_a_view_of_another_tensor():
    module = Running()
    module.calls = module.total[::2]
    with pytest.raises(mf.CompileError, match="'total', which shares memory with 'calls'"):
        mf.torch.compile(module, X)


def test_a_function_cannot_drop_a_change_to_a_tensor_that_it_names():
    total = torch.zeros(5, 8)
    with pytest.raises(mf.CompileError, match="buffer"):
        mf.torch.compile(lambda x: total.add_(x) * 2, X)
    assert not total.any()


def test_mutated_inputs_are_written_back():
    def function(x, y):
        x[:, 1:3] += y[:, :2]
        return x.sum()

    exe = mf.torch.compile(function, (X.clone(), Y), in_shardings=[ROWS, None])
    want = X.clone()
    total = function(want, Y)
    for x in (X.clone(), X.numpy().copy(), mf.distribute(X, ROWS)):
        assert_same(exe(x, Y), total)
        assert_same(torch.as_tensor(to_torch(x)), want)
    with pytest.raises(mf.ArgumentError, match="changes 'x', which shares memory with 'y'"):
        exe(want, want.numpy())
    with pytest.raises(mf.ArgumentError, match="changes 'x', which is read-only"):
        exe(np.broadcast_to(np.float32(1), (5, 8)), Y)


def test_outputs_outlive_their_program_and_later_calls():
    exe = mf.torch.compile(Running(), X)
    first = exe(X)
    exe(Y)
    del exe
    gc.collect()
    assert_same(first, Running()(X))


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"*.wieght": ROWS}, r"'\*\.wieght' matches no parameter or buffer; the nearest names"),
        ({"f*": ROWS}, r"'f\*' gives 2 dimensions, but 'first\.bias' has the shape \(8,\)"),
        ({"*.weight": ROWS, "fused.w*": COLUMNS}, r"'\*\.weight' and 'fused\.w\*' disagree"),
        ({"first.weight": ROWS, "last.weight": COLUMNS}, r"which is tied to 'first\.weight'"),
        ({"first.weight": "tp"}, "expected a pattern and a Sharding"),
    ],
)
def test_bad_patterns(patterns, message):
    with pytest.raises(mf.ShardingError, match=message):
        mf.torch.compile(Tied(), X, param_shardings=patterns)


@pytest.mark.parametrize(
    ("function", "inputs", "options", "message"),
    [
        (torch.exp, X, {"in_shardings": [ROWS, ROWS]}, "an entry for each"),
        (
            lambda x: x + 1,
            X,
            {"in_shardings": {"y": ROWS}},
            r"names 'y', which is not among \['x'\]",
        ),
        (lambda x: x + 1, X[0], {"in_shardings": [ROWS]}, "'x'"),
        (lambda x: (x, x), X, {"out_shardings": [ROWS]}, "a list of 2"),
        (lambda x: x if x.sum() > 0 else -x, X, {}, r"(?s)cannot export.*test_compile\.py"),
        (lambda x: object(), X, {}, "cannot be an input or an output"),
        (lambda x: 3, X, {}, "gives no tensor"),
        (torch.exp, X.to(torch.complex64), {}, "complex64"),
        ("text", X, {}, "a function or a module"),
    ],
)
def test_bad_calls(function, inputs, options, message):
    with pytest.raises(mf.Error, match=message):
        mf.torch.compile(function, inputs, **options)


def test_half_precision_module():
    module = Tied().bfloat16()
    exe = mf.torch.compile(module, X.bfloat16(), param_shardings={"fused.weight": ROWS})
    assert relative_error(exe(X.bfloat16()), module(X.bfloat16())) < 2e-2
    assert torch.equal(exe.state_dict()["fused.weight"], module.fused.weight)
