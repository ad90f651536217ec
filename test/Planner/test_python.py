"""`meshfuse.plan`, against the tool, the compiler's report and NumPy."""

import json
import locale
import pickle
import signal
import subprocess

import numpy as np
import pytest
from harness.clusters import cpus

import meshfuse as mf
from meshfuse.plan import Cluster, Gpt, Pins, Plan, Software

ROWS, WIDTH = 8, 64
WEIGHT_BYTES = 4 * WIDTH * WIDTH
SMALL = Gpt(layers=2, hidden=64, heads=4, sequence=16, vocabulary=100, batch=8)


@pytest.fixture(scope="module")
def chain():
    builder = mf.Builder()
    x = builder.argument("x", (ROWS, WIDTH), batch=0)
    for layer in range(4):
        x = x @ builder.weight(f"layers.{layer}.w", (WIDTH, WIDTH))
    builder.result(x)
    return builder


@pytest.mark.parametrize(
    "value", [Cluster("dgx-a100"), Software("megatron-deepspeed"), SMALL.plan(tensor=2, pipeline=2)]
)
def test_a_document_comes_back_from_its_file_and_its_dict(value, tmp_path):
    kind, path = type(value), tmp_path / "saved.json"
    value.save(path)
    assert json.loads(path.read_text()) == value.to_dict()
    copies = kind.load(path), kind(value.to_dict()), kind(value), pickle.loads(pickle.dumps(value))
    assert set(copies) == {value}


def test_a_plan_gives_its_meshes_and_shardings():
    stages = [{"axes": ["tp"], "shape": [2], "devices": ids} for ids in ([1, 0], [2, 3])]
    tensors = {"a": [None, "tp"], "b": {"stage": 1}}
    plan = Plan({"stages": stages, "tensors": tensors, "microbatches": 3})
    assert plan.stages == (mf.Mesh({"tp": 2}, [1, 0]), mf.Mesh({"tp": 2}, [2, 3]))
    assert plan.tensors == {"a": (0, plan.stages[0].shard(None, "tp"), None), "b": (1, None, None)}
    assert (plan.microbatches, plan.replace(microbatches=5).microbatches) == (3, 5)


@pytest.mark.parametrize(
    "strategy",
    [
        *("replicated", "row-wise", "column-wise", "tensor-wise", "layer-wise"),
        {"layers.0.*": (None, "tp"), "*": "row-wise"},
    ],
    ids=str,
)
def test_a_fixed_plan_runs_as_it_is_simulated(chain, strategy):
    plan = mf.plan.fixed(chain, strategy, 3)
    exe = mf.compile(chain, plan=plan)
    x, *weights = (np.random.default_rng(0).normal(size=t.shape).astype("f") for t in exe.arguments)
    want = np.linalg.multi_dot([each.astype(float) for each in (x, *weights)])
    got = exe.bind(*weights)(x).numpy()
    assert np.linalg.norm(got - want) < 1e-5 * np.linalg.norm(want)

    simulation, summary = mf.plan.simulate(chain, cpus(3), plan), mf.plan.summarize(chain, plan)
    for device in exe.report["devices"]:
        predicted = simulation.device(device["device"])
        assert predicted["peak_bytes"] == device["peak_bytes"] - device["memory"]["workspace"]
    received = [device["received_bytes"] for device in exe.report["devices"]]
    assert [device["received_bytes"] for device in summary.to_dict()["devices"]] == received
    assert summary.communicated_bytes == sum(received)


def test_a_small_weight_is_replicated(chain):
    def held(size):
        plan = mf.plan.fixed(chain, "row-wise", 2, min_shard_size=size)
        return [x["parameter_bytes"] for x in mf.plan.summarize(chain, plan).to_dict()["devices"]]

    assert held("8 KiB") == [2 * WEIGHT_BYTES] * 2
    assert held(8193) == [4 * WEIGHT_BYTES] * 2


def test_a_simulation_is_the_tools(run, tmp_path):
    plan = SMALL.plan(tensor=2, data=2, pipeline=2)
    plan.save(tmp_path / "plan.json")
    (tmp_path / "gpt.mlir").write_text(SMALL.text())
    options = "--plan", tmp_path / "plan.json", "--cluster", "dgx-a100", "--json"
    printed = run("meshfuse-plan", "simulate", tmp_path / "gpt.mlir", *options).stdout
    simulation = mf.plan.simulate(SMALL, "dgx-a100", plan)
    for key in "step_seconds", "bubble_fraction", "peak_bytes":
        assert getattr(simulation, key) == pytest.approx(json.loads(printed)[key], rel=1e-12)
    mf.plan.simulate(SMALL, "dgx-a100", plan, trace=True).save_trace(tmp_path / "trace.json")
    simulation.save_html(tmp_path / "page.html")
    assert "stage1.backward" in (tmp_path / "trace.json").read_text()
    assert all("layers=2" in x for x in (repr(simulation), (tmp_path / "page.html").read_text()))


def test_files_do_not_follow_the_locale(tmp_path, monkeypatch):
    """The locale is made here, since a machine need have none with a decimal comma."""
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    (tmp_path / "charmap").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    # It complains of all that is left out, and writes the rest.
    command = ["localedef", "--force", "-f", "./charmap", "-i", "./source", "./comma"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    simulation = mf.plan.simulate(SMALL, "dgx-a100", SMALL.plan(pipeline=2))

    def write():
        return Software("megatron-deepspeed").to_dict(), simulation.html()

    plain, previous = write(), locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert locale.str(0.5) == "0,5"
        assert write() == plain
    finally:
        locale.setlocale(locale.LC_NUMERIC, previous)


def test_a_search_ranks_plans_and_keeps_pins(chain):
    pins = Pins(mesh={"tp": 2}, shardings={"layers.1.*": ("tp", None)})
    result = mf.plan.search(chain, cpus(4), devices=[3, 1], top=2, pins=pins)
    times = [mf.plan.simulate(chain, cpus(4), plan).step_seconds for plan, _ in result.plans]
    assert [x.simulation.step_seconds for x in result.plans] == times == sorted(times)
    assert len({plan for plan, _ in result.plans}) == 2
    assert result.best.tensors["layers.1.w"].sharding == mf.Mesh({"tp": 2}, [3, 1]).shard(
        "tp", None
    )


def test_when_nothing_fits_the_error_says_what_would(chain):
    with pytest.raises(mf.DoesNotFitError) as refusal:
        mf.plan.search(chain, cpus(2), memory_limit="1 kB")
    smallest = pickle.loads(pickle.dumps(refusal.value)).smallest_bytes
    assert mf.plan.simulate(chain, cpus(2), refusal.value.plan).peak_bytes == smallest
    assert mf.plan.search(chain, cpus(2), memory_limit=smallest).plans[0].simulation.fits


def test_progress_can_end_a_search_and_so_can_ctrl_c(chain, capsys):
    seen = []
    mf.plan.search(chain, cpus(4), progress=lambda now: seen.append(now) or False)
    assert len(seen) == 1
    with pytest.raises(KeyboardInterrupt):
        mf.plan.search(chain, cpus(4), progress=lambda _: signal.raise_signal(signal.SIGINT))
    mf.plan.search(chain, cpus(2), progress=True)
    assert capsys.readouterr().err.startswith("search: ")


def test_this_machine_is_calibrated_once(monkeypatch, tmp_path):
    measured = []

    def calibrate(devices):
        if devices:
            raise mf.PlanError("too few cores")
        measured.append(Cluster(cpus(2, memory=600)))
        return measured[-1]

    monkeypatch.setattr(mf.plan.measuring, "calibrate", calibrate)
    monkeypatch.setenv("MESHFUSE_CACHE_DIR", str(tmp_path))
    for contents, count in (None, 1), (None, 1), ("damaged", 2):
        if contents:
            next(tmp_path.glob("clusters/*.json")).write_text(contents)
        mf.plan.measuring._calibrate_once.cache_clear()
        assert mf.plan.local_cluster(3) == Cluster(cpus(3, memory=400))
        assert len(measured) == count


def test_validation_keeps_the_order_of_the_file(tmp_path):
    sizes = "# GPUs,global batch,micro batch,hidden size,attention heads,# layers,sequence length"
    splits = "tensor parallelism,data parallelism,pipeline parallelism,iteration time (ms)"
    rows = f"{sizes},{splits}\n2,4,1,64,4,2,16,2,1,1,20\n1,4,1,64,4,2,16,1,1,1,10\n"
    (tmp_path / "runs.csv").write_text(rows)
    result = mf.plan.validate(tmp_path / "runs.csv", "dgx-a100")
    assert [x["measured_ms"] for x in result.runs] == [20, 10]
    errors = [abs(x["predicted_ms"] / x["measured_ms"] - 1) for x in result.runs]
    assert result.mean_error == pytest.approx(np.mean(errors), rel=1e-3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: Cluster("dgx-z"), mf.FileError, "dgx-a100"),
        (lambda _: Cluster(3), mf.ArgumentError, "a name, a path or a dict"),
        (lambda _: Cluster(cpus(2) | {"nmae": "x"}), mf.PlanError, "nmae"),
        (lambda _: Cluster(cpus(2, float("nan"))), mf.ArgumentError, "JSON"),
        (lambda _: Gpt(2, 65, 4), mf.ArgumentError, "heads"),
        (lambda _: mf.plan.calibrate(1 << 19), mf.PlanError, "core"),
        (lambda x: mf.compile(x, plan=SMALL.plan()), mf.PlanError, "no argument"),
        (lambda x: mf.plan.fixed(x, "diagonal", 2), mf.PlanError, "row-wise"),
        (lambda x: mf.plan.fixed(x, {"*": 3}, 2), mf.ShardingError, "axes of each dimension"),
        (lambda x: mf.plan.search(x, cpus(2), devices=3), mf.PlanError, "device"),
        (lambda x: mf.plan.search(x, cpus(2), memory_limit="a lot"), mf.ArgumentError, "limit"),
        (lambda x: mf.plan.search(x, cpus(2), memory_limit=0), mf.ArgumentError, "positive"),
        (lambda x: mf.plan.search(x, cpus(2), top=0), mf.ArgumentError, "top"),
        (lambda x: mf.plan.simulate(x, cpus(1)).save_trace("t"), mf.ArgumentError, "trace=True"),
    ],
)
def test_mistakes(chain, call, error, message):
    with pytest.raises(error, match=message):
        call(chain)
