"""meshfuse-plan place, and placements from Python, on real programs."""

import json

import pytest

import meshfuse as mf
from meshfuse.plan import Call, Gpt, Placement, place

SIZES = "layers=2,hidden=64,heads=4,sequence=16,vocabulary=96,batch=8"


def gpt(program):
    return Gpt(2, 64, 4, sequence=16, vocabulary=96, batch=8, program=program)


def write_calls(folder, *changes):
    calls = [
        {"name": "generate", "model": "actor", "gpt": SIZES + ",program=decode", "repeat": 16},
        {
            "name": "train",
            "model": "actor",
            "gpt": SIZES,
            "inputs": {"tokens": {"call": "generate"}},
        },
    ]
    for call, change in zip(calls, changes, strict=False):
        call |= change
    path = folder / "calls.json"
    path.write_text(json.dumps({"format": "meshfuse-calls", "version": 1, "calls": calls}))
    return path


@pytest.fixture
def command(run):
    def place_on_two(path, *options, status=0):
        cluster = "--cluster", "dgx-a100", "--devices", 2, "--budget", "1000s"
        return run("meshfuse-plan", "place", path, *cluster, *options, status=status)

    return place_on_two


def test_a_stored_placement_simulates_the_same(command, tmp_path):
    calls, stored = write_calls(tmp_path), tmp_path / "placement.json"
    found = json.loads(command(calls, "--json", "--top", 4, "-o", stored).stdout)
    times = [placement["seconds"] for placement in found["placements"]]
    assert (found["format"], found["version"]) == ("meshfuse-placement-search", 1)
    assert found["end"] == "exhausted"
    assert found["refused"] == 0
    assert len(times) == 4
    assert times == pytest.approx(sorted(times), rel=1e-9)
    assert len({json.dumps(placement["calls"]) for placement in found["placements"]}) == 4

    again = json.loads(command(calls, "--json", "--placement", stored).stdout)
    assert again["placements"] == [found["placements"][0]] == [json.loads(stored.read_text())]


def test_the_smallest_memory_is_enough(command, tmp_path):
    calls = write_calls(tmp_path)
    refused = command(calls, "--json", "--memory", "1kB", status=1)
    least = json.loads(refused.stdout)["smallest"]["peak_bytes"]
    assert "no placement fits" in refused.stderr
    assert f"({least} bytes)" in refused.stderr
    assert "(simulated)" in command(calls, "--memory", least).stdout
    with pytest.raises(mf.DoesNotFitError) as error:
        place(calls, "dgx-a100", devices=2, memory_limit=least - 1, budget=1000, progress=False)
    assert error.value.smallest_bytes == least


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"after": ["train"]}, 'call "train": it needs the call "train", which is not listed'),
        ({"name": "generate"}, "an earlier call has this name"),
        ({"repeat": 0}, "calls[1].repeat: expected a whole number from 1"),
        ({"gpt": None, "program": "absent.mlir"}, "calls[1].program: there is no file"),
        ({"devices": [1, 1]}, 'call "train"'),
        ({"devices": [1_000_000]}, "it needs device 1000000"),
        ({"devices": "0-2", "plan": {"stages": [{}]}}, "has 1 devices, but it is pinned to 3"),
        ({"plan": {"stages": [{}], "tensors": {"absent": [None]}}}, "absent"),
        ({"inputs": {"words": {"call": "generate"}}}, 'has no input "words"; it has'),
        ({"inputs": {"tokens": {"call": "generate", "result": "x"}}}, 'has no result "x"'),
        ({"gpt": SIZES.replace("96", "80")}, 'of call "train" is 80x64xbf16'),
        ({"repeats": 2}, 'there is no key "repeats"'),
    ],
)
def test_bad_calls(command, tmp_path, change, message):
    assert message in command(write_calls(tmp_path, {}, change), status=1).stderr


def test_one_call_is_its_simulation():
    """Also on devices that lie across two nodes, to which the plan is moved."""
    model = gpt("train")
    plan = model.plan(tensor=2, pipeline=2, microbatch=4)
    call = Call("train", "m", model, repeat=3, devices=[7, 8, 9, 10], plan=plan)
    placement = place([call], "dgx-a100").best
    moved = placement.calls["train"].plan
    assert [mesh.devices for mesh in moved.stages] == [(7, 8), (9, 10)]
    alone = mf.plan.simulate(model, "dgx-a100", plan=moved)
    assert placement.seconds == pytest.approx(3 * alone.step_seconds)
    assert placement.peak_bytes == alone.peak_bytes


def test_nothing_moves_where_layouts_agree():
    def list_moves(tensor):
        decode, train = gpt("decode"), gpt("train")
        calls = [
            Call("generate", "actor", decode, plan=decode.plan(tensor=2, microbatch=8)),
            Call("train", "actor", train, plan=train.plan(tensor=tensor, data=2 // tensor)),
        ]
        return [step for step in place(calls, "dgx-a100").best.timeline if step.kind != "call"]

    assert list_moves(tensor=2) == []
    # Each device has its half already, and only copies it.
    assert [(step.kind, step.source, step.bytes) for step in list_moves(1)] == [
        ("weights", "train", 0)
    ]


def test_a_program_with_meshes_stays_on_them(examples):
    placement = place([Call("step", "m", examples / "training_step.mlir")], "dgx-a100").best
    assert placement.calls["step"] == ((0, 1, 2, 3), None)
    with pytest.raises(mf.PlanError, match="pinned to other devices"):
        place([Call("step", "m", examples / "training_step.mlir", devices=2)], "dgx-a100")


def test_progress_can_end_the_search(tmp_path):
    found = place(write_calls(tmp_path), "dgx-a100", devices=2, progress=lambda _: False)
    assert found.to_dict()["end"] == "cancelled"
    assert len(found.placements) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda steps: steps[0].update(after=[0]), "position of an earlier step"),
        (lambda steps: steps[0].update(call="absent"), "no such call"),
        (lambda steps: steps.append(steps[0]), "has run already"),
        (lambda steps: steps.pop(), "leaves out a call"),
    ],
)
def test_bad_placements(change, message):
    calls = [Call(name, name, gpt("infer"), plan=gpt("infer").plan()) for name in "ab"]
    stored = place(calls, "dgx-a100").best.to_dict()
    change(stored["timeline"])
    with pytest.raises(mf.PlanError, match=message):
        Placement(stored)
