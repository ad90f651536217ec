"""A running trainer moves its stages' cuts, and goes on along the same loss curve.

Profiles with made-up times stand in for measured ones, so that no test depends on a clock.
"""

import dataclasses
import itertools
import random

import pytest
import torch
from harness import gpt

import meshfuse as mf
import meshfuse.torch
from meshfuse.torch.training.rebalance import cut_evenly

ADAMW = mf.AdamW(lr=3e-3, eps=1e-6)
DATA = list(gpt.batches(6))
A, B = gpt.meshes(2)
MODEL = mf.torch.trace(gpt.GPT(6))


def cut_after(count, first=A, second=B):
    layers = [f"layers.{x}" for x in range(6)]
    return [
        (["embed", "positions", *layers[:count]], first),
        ([*layers[count:], "norm", "head"], second),
    ]


def make(stages, model=MODEL, **options):
    return mf.torch.Trainer(
        model, DATA[0], optimizer=ADAMW, stages=stages, microbatches=4, **options
    )


def profile_with(trainer, *seconds, batch=DATA[0]):
    profile = trainer.profile(*batch)
    profile.stages = tuple(
        dataclasses.replace(stage, forward=time / 3, backward=2 * time / 3, communication=0)
        for stage, time in zip(profile.stages, seconds, strict=True)
    )
    return profile


def layers_on(trainer, mesh):
    weights = [x for x in trainer.executable.arguments if x.name.endswith(".up.weight")]
    return [int(x.name.split(".")[1]) for x in weights if x.sharding.mesh == mesh]


def busiest(trainer):
    """The most kernels that a device runs in a step."""
    return max(device["kernels"] for device in trainer.report["devices"])


@pytest.mark.parametrize("axes", [{}, {"dp": 2, "tp": 2}], ids=["2", "2x2x2"])
def test_a_lopsided_pipeline_evens_out_along_the_same_losses(axes):
    first, second = gpt.meshes(2, **axes)
    options = {"param_shardings": gpt.tensor_parallel(first), "zero": 1} if axes else {}
    trainer = make(cut_after(1, first, second), **options)
    losses, weights = gpt.train_in_torch(MODEL.owner, ADAMW, DATA)
    trainer.fit(DATA[:2])
    before = busiest(trainer)
    change = trainer.rebalance(profile_with(trainer, 1, 5, batch=DATA[2]))
    assert change.stages == cut_after(3, first, second)
    assert change.measured.time == pytest.approx(5 / 3)
    assert change.expected.time < 1.1
    assert layers_on(trainer, first) == [0, 1, 2]
    assert busiest(trainer) < 0.7 * before
    gpt.assert_trains_alike(trainer, DATA[3:], (losses[3:], weights))


def test_a_slow_device_gets_fewer_layers():
    trainer = make(cut_after(3))
    trainer.rebalance(profile_with(trainer, 6, 3))
    assert layers_on(trainer, A) == [0, 1]


def test_stages_stay_within_the_threshold_or_if_no_cut_is_better():
    trainer = make(cut_after(3))
    step = trainer.executable
    assert trainer.rebalance(profile_with(trainer, 6, 3), threshold=1.5) is None
    assert trainer.rebalance(profile_with(trainer, 3.3, 3), threshold=1) is None
    assert trainer.executable is step


def test_memory_alone():
    trainer = make([(["embed", "positions", "layers"], A), (["head"], B)])
    before = trainer.profile(*DATA[0])
    change = trainer.rebalance(before, threshold=None, memory_threshold=1.2)
    peaks = [device["peak_bytes"] for device in trainer.report["devices"]]
    assert max(peaks) < 0.8 * before.stages[0].peak_bytes
    assert max(peaks) / (sum(peaks) / 2) < 1.3 < change.measured.memory


def test_the_memory_limit_outlasts_the_plan():
    options = {"mesh": mf.Mesh({"x": 2}), "strategy": "layer-wise"}
    free = make(None, **options)
    limit = max(device["peak_bytes"] for device in free.report["devices"])
    limited = make(None, memory_limit=limit, **options)
    step = limited.executable
    with pytest.warns(mf.CompileWarning, match="stay unbalanced.*memory_limit"):
        assert limited.rebalance(profile_with(limited, 1, 9)) is None
    change = free.rebalance(profile_with(free, 1, 9))
    with pytest.raises(mf.DoesNotFitError, match="memory_limit") as refusal:
        limited.replan(stages=change.stages)
    assert refusal.value.smallest_bytes == max(x["peak_bytes"] for x in free.report["devices"])
    assert limited.executable is step


def test_fit_rebalances_layers_that_no_stage_names():
    trainer = make([(["embed"], A), (["head"], B)])
    losses, weights = gpt.train_in_torch(MODEL.owner, ADAMW, DATA)
    assert trainer.fit(DATA, rebalance_every=2) == pytest.approx(losses, rel=1e-4)
    gpt.assert_same_tensors(trainer.state_dict(), weights)
    trainer.replan(stages=[(["embed"], A), (["head"], B)])
    trainer.rebalance(profile_with(trainer, 60, 1))
    assert len(layers_on(trainer, A)) < 6


def test_replanning_keeps_gradients_dropout_and_other_batch_shapes():
    model = mf.torch.trace(gpt.GPT(6, dropout=0.2))
    short = [tensor[:3] for tensor in DATA[1]]
    plain, moved = make(cut_after(3), model), make(cut_after(1), model)
    for trainer in (plain, moved):
        trainer.step(*short)
        trainer.accumulate(*DATA[0])
    moved.replan(stages=cut_after(4, *gpt.meshes(2, dp=2)), schedule="zb-h1", microbatches=2)
    for trainer in (plain, moved):
        trainer.accumulate(*short)
        trainer.apply()
    gpt.assert_same_tensors(moved.state_dict(), plain.state_dict())


def test_a_refusal_changes_nothing():
    trainer = make(cut_after(3))
    step = trainer.executable
    backwards = [(names, mesh) for (names, _), mesh in zip(cut_after(3)[::-1], (A, B), strict=True)]
    for call, message in [
        (lambda: trainer.replan(stages=backwards), "later stage"),
        (lambda: trainer.replan(zero=1), "but not 'zero'"),
        (lambda: trainer.rebalance(None), "what profile"),
        (lambda: trainer.rebalance(trainer.profile(*DATA[0]), 0.2), "at least 1"),
        (lambda: trainer.rebalance(make(cut_after(3, B, A)).profile(*DATA[0])), "other stages"),
        (lambda: make(None).fit(DATA, rebalance_every=1), "at least two stages"),
    ]:
        with pytest.raises(mf.Error, match=message):
            call()
    assert trainer.executable is step
    assert torch.tensor(trainer.step(*DATA[0])).isfinite()


@pytest.mark.parametrize("seed", range(10))
def test_cuts_equal_enumeration(seed):
    rng = random.Random(seed)
    weights, prices = ([rng.randint(1, 9) for _ in range(count)] for count in (8, 3))

    def load(stage, begin, end):
        return prices[stage] * sum(weights[begin:end])

    def worst(bounds):
        return max(load(stage, *run) for stage, run in enumerate(itertools.pairwise(bounds)))

    best = min(worst([0, *inner, 8]) for inner in itertools.combinations(range(1, 8), 2))
    assert worst(cut_evenly(8, 3, load)) == best
