"""Placements of examples/rlhf.py, run on CPU devices."""

import dataclasses
import re
import runpy
import threading
import types

import numpy as np
import pytest

import meshfuse as mf
from meshfuse.plan import Call, Placement, PlacementRunner, place

ITERATIONS = 3


@pytest.fixture(scope="module")
def rlhf(examples):
    return types.SimpleNamespace(**runpy.run_path(examples / "rlhf.py"))


def on(devices, axis="tp", **tensors):
    mesh = {"axes": [axis], "shape": [len(devices)], "devices": devices}
    return {"stages": [mesh], "tensors": tensors}


# Uneven, permuted, pipelined and with ZeRO. The critic's two calls agree.
PLANS = {
    "generate": on([2, 0, 1], mix=[None, "tp"], head=["tp", None]),
    "reward": on([3]),
    "reference": on([0, 1], "dp", tokens=["dp", None]),
    "value": on([2, 3], "dp", tokens=["dp", None]),
    "train_actor": {
        "stages": [{"devices": [0]}, {"devices": [1]}],
        "microbatches": 2,
        "tensors": {"embed": {"stage": 0}, "mix": {"stage": 0}, "head": {"stage": 1}},
    },
    "train_critic": on([2, 3], "dp", tokens=["dp", None]) | {"zero": 1},
}


@pytest.fixture(scope="module")
def pinned(rlhf):
    calls = [dataclasses.replace(call, plan=PLANS[call.name]) for call in rlhf.list_calls()]
    return calls, place(calls, rlhf.CLUSTER).best


@pytest.fixture(scope="module")
def on_one_device(rlhf):
    """Each iteration's results and weights, from plain executables that run one after another."""
    weights, history = rlhf.make_weights(), []
    calls = [(call, mf.compile(call.program).reset_state()) for call in rlhf.list_calls()]
    for iteration in range(ITERATIONS):
        results = {}
        for call, program in calls:
            given = rlhf.make_inputs(iteration).get(call.name, {})
            given |= {name: results[source][y] for name, (source, y) in call.inputs.items()}
            if call.name == "generate":
                program.reset_state()
            program.bind(weights[call.model])
            for _ in range(call.repeat):
                made = program(*(given[x.name] for x in program.arguments if x.role == "input"))
            made = made if isinstance(made, tuple) else (made,)
            results[call.name] = {
                x.name: y.numpy() for x, y in zip(program.results, made, strict=True)
            }
            weights[call.model] = {
                name: program.bound[name].numpy() for name in weights[call.model]
            }
        history.append((results, dict(weights)))
    return history


def check_run(rlhf, calls, placement, expected):
    runner = PlacementRunner(calls, placement, rlhf.make_weights())
    for iteration, (results, weights) in enumerate(expected):
        done = runner.run(rlhf.make_inputs(iteration))
        assert done.moved_bytes == tuple(step.bytes for step in placement.timeline)
        assert [list(x) for x in done.results.values()] == [
            ["tokens"],
            *[["y"]] * 3,
            *[["loss"]] * 2,
        ]
        for call, made in done.results.items():
            for name, tensor in made.items():
                np.testing.assert_allclose(tensor, results[call][name], rtol=1e-9, atol=1e-12)
        for model, tensors in weights.items():
            for name, tensor in tensors.items():
                np.testing.assert_allclose(
                    runner.weights(model)[name], tensor, rtol=1e-9, atol=1e-12
                )


def test_results_are_those_of_one_device_and_bytes_are_as_costed(rlhf, pinned, on_one_device):
    calls, placement = pinned
    moves = {step.call: step.bytes for step in placement.timeline if step.kind == "weights"}
    # Two devices lack `embed`. Those with 11 and 10 of `mix`'s columns lack them, and those with 11
    # of `head`'s rows.
    assert moves == {"generate": 8 * (2 * 12 * 32 + 21 * 32 + 22 * 12)}
    check_run(rlhf, calls, placement, on_one_device)
    first, last = (weights["actor"]["head"] for _, weights in on_one_device[:: ITERATIONS - 1])
    assert not np.allclose(first, last)


def test_a_searched_placement(rlhf, on_one_device):
    calls = rlhf.list_calls()
    calls = [dataclasses.replace(x, plan=PLANS[x.name]) if x.name != "value" else x for x in calls]
    found = place(calls, rlhf.CLUSTER, devices=2, budget=1000, progress=False)
    check_run(rlhf, calls, found.best, on_one_device[:1])


def test_disjoint_calls_run_together(rlhf, pinned):
    """Each training waits for the other to begin, which it could not if they took turns."""
    both, threads = threading.Barrier(2, timeout=600), set()

    def meet(step):
        if step.kind == "call" and step.call.startswith("train"):
            both.wait()
            threads.add(threading.get_ident())

    PlacementRunner(*pinned, rlhf.make_weights()).run(rlhf.make_inputs(0), on_step=meet)
    assert len(threads) == 2


def test_half_weights_and_state_that_two_calls_take(rlhf):
    """The master copy starts as the weight, and each taker of state overwrites its own copy."""

    def train():
        b = mf.Builder()
        b.train(mf.SGD())
        b.result(b.weight("w", (4,), "bf16", trainable=True).astype("f32").sum(), name="loss")
        return b

    def add():
        b = mf.Builder()
        total = b.state("total", (4,), "bf16")
        b.update(total, total + b.weight("w", (4,), "bf16"))
        return b

    total = {"total": ("first", "total")}
    calls = [
        Call("train", "m", train(), plan=on([0])),
        Call("first", "m", add(), plan=on([1])),
        Call("second", "m", add(), inputs=total, plan=on([1])),
        Call("third", "m", add(), inputs=total, plan=on([1])),
        Call("last", "m", add(), inputs={"total": ("third", "total")}, plan=on([0])),
    ]
    runner = PlacementRunner(calls, place(calls, rlhf.CLUSTER).best, {"m": {"w": [2, 3, 4, 5]}})
    done = runner.run({"train": {"optimizer.lr": 1.0}})
    assert done.results["third"]["total"].tolist() == [2, 4, 6, 8]


def test_mistakes_are_named(rlhf, pinned):
    calls, placement = pinned
    weights, inputs = rlhf.make_weights(), rlhf.make_inputs(0)
    with pytest.raises(mf.PlanError, match="for other calls"):
        PlacementRunner(calls[:-1], placement, weights)
    later = dataclasses.replace(calls[-1], after=["train_actor"])
    with pytest.raises(mf.PlanError, match='"train_critic" does not wait for'):
        PlacementRunner([*calls[:-1], later], placement, weights)
    with pytest.raises(mf.ArgumentError, match=r"weights of \"reward\" lack \['pay'\]"):
        PlacementRunner(calls, placement, weights | {"reward": {}})

    runner = PlacementRunner(calls, Placement(placement.to_dict()), weights)
    with pytest.raises(mf.ArgumentError, match='input "prompts" of "generate"'):
        runner.run(inputs | {"generate": {"prompts": [1], "key": 0}})
    with pytest.raises(ZeroDivisionError):
        runner.run(inputs, on_step=lambda _: 1 / 0)
    with pytest.raises(mf.ArgumentError, match="on_step cannot use the runner"):
        runner.run(inputs, on_step=lambda _: runner.weights("actor"))
    assert runner.run(inputs).results["reward"]["y"].shape == (rlhf.BATCH, rlhf.LENGTH)


def test_the_example_learns(rlhf, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["rlhf.py", "--budget", "0s"])
    rlhf.main()
    rewards = [float(x) for x in re.findall(r": reward ([\d.]+)", capsys.readouterr().out)]
    assert rewards[0] < 0.2
    assert rewards[-1] > 0.9


def test_a_fused_weight_moves_whole():
    """On its own, each plan would store `w` as two arguments, and so shift `out`."""
    builder = mf.Builder()
    fused = builder.argument("x", (2, 4)) @ builder.weight("w", (4, 8))
    builder.result((fused[:, :4] * fused[:, 4:]) @ builder.weight("out", (4, 6)), name="y")
    plan = mf.plan.fixed(builder, "column-wise", 2)
    calls = [
        mf.plan.Call(name, "m", builder, devices=devices, plan=plan)
        for name, devices in (("home", [0, 1]), ("guest", [2, 3]))
    ]
    placement = mf.plan.place(calls, "dgx-a100", progress=False).best
    assert [x.bytes for x in placement.timeline if x.kind == "weights"] == [4 * (32 + 24)]

    x, w, out = (
        np.arange(a * b, dtype="f4").reshape(a, b) % 5 for a, b in ((2, 4), (4, 8), (4, 6))
    )
    runner = mf.plan.PlacementRunner(calls, placement, {"m": {"w": w, "out": out}})
    results = runner.run({"home": {"x": x}, "guest": {"x": x}}).results
    np.testing.assert_array_equal(results["guest"]["y"], ((x @ w)[:, :4] * (x @ w)[:, 4:]) @ out)
