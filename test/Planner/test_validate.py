"""meshfuse-plan validate, on runs whose times the tests make up."""

import json

import pytest

HEADER = (
    "global batch,micro batch,hidden size,attention heads,# layers,sequence length,"
    "tensor parallelism,data parallelism,pipeline parallelism,iteration time (ms)"
)
# Each is bound by something else: the host, products, attention's scores, and either network.
RUNS = [
    "4,1,256,4,2,128,1,1,2",
    "8,4,8192,16,1,512,1,1,1",
    "4,4,1024,64,1,4096,1,1,1",
    "8,8,2048,16,2,1024,8,1,1",
    "16,1,4096,16,1,128,1,16,1",
]


@pytest.fixture
def validate(run, tmp_path):
    def call(times, *options, runs=RUNS, status=0):
        rows = [f"{row},{time}" for row, time in zip(runs, times, strict=True)]
        (tmp_path / "runs.csv").write_text("\n".join([HEADER, *rows]))
        arguments = (tmp_path / "runs.csv", "--cluster", "dgx-a100", *options)
        return run("meshfuse-plan", "validate", *arguments, status=status)

    return call


def predictions(done):
    return [run["predicted_ms"] for run in json.loads(done.stdout)["runs"]]


def test_json_is_in_the_order_of_the_file_and_ignores_the_measurements(validate):
    first = predictions(validate([1] * len(RUNS), "--json", "--threads=1"))[::-1]
    report = json.loads(validate([2 * x for x in first], "--json", runs=RUNS[::-1]).stdout)
    assert [run["predicted_ms"] for run in report["runs"]] == first
    assert [run["measured_ms"] for run in report["runs"]] == [2 * x for x in first]
    assert (report["format"], report["version"]) == ("meshfuse-validation", 1)
    assert report["mean_error"] == pytest.approx(0.5)


def test_a_fit_finds_the_constants_that_made_the_times(validate, tmp_path):
    truth = {"host_time_per_op": 2e-5, "product_efficiency": 0.5, "memory_efficiency": 0.9}
    start = {"host_time_per_op": 5e-5, "product_efficiency": 1, "memory_efficiency": 0.5}
    (tmp_path / "truth.json").write_text(json.dumps(truth | {"link_efficiencies": [0.8, 0.3]}))
    (tmp_path / "start.json").write_text(json.dumps(start | {"link_efficiencies": [0.6, 0.6]}))
    times = predictions(validate([1] * len(RUNS), "--json", "--software", tmp_path / "truth.json"))

    validate(times, "--software", tmp_path / "start.json", "--fit", tmp_path / "fitted.json")
    fitted = json.loads((tmp_path / "fitted.json").read_text())
    assert {key: fitted[key] for key in truth} == pytest.approx(truth, rel=0.02)
    assert fitted["link_efficiencies"] == pytest.approx([0.8, 0.3], rel=0.02)


def test_a_run_that_the_cluster_cannot_hold_is_named(validate):
    done = validate([1, 1], runs=[RUNS[0], "8192,1,64,4,1,16,1,8192,1"], status=1)
    assert "runs.csv:3: the run has 8192 devices" in done.stderr


def test_the_example_prints_a_table(run, examples):
    text = run("meshfuse-plan", "validate", examples / "runs.csv", "--cluster", "dgx-a100").stdout
    assert all(words in text for words in ("simulated ms", "over 3 runs", "over 1 choice"))
