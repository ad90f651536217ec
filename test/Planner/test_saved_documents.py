"""Each JSON file of the planner gives the clean file's result however it is saved."""

import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "test" / "Released" / "Inputs"
SIMULATE = "simulate", "program.mlir", "--plan", "plan.json", "--software", "software.json"
PLACE = "place", "calls.json", "--placement", "placement.json"
COMMANDS = {
    "cluster.json": SIMULATE,
    "software.json": SIMULATE,
    "plan.json": SIMULATE,
    "calls.json": PLACE,
    "placement.json": PLACE,
}
# The keys of these objects are the user's own names, whose letter case counts.
NAMED = {"tensors", "inputs"}


@pytest.fixture
def predict(run, tmp_path, monkeypatch):
    """Works in a folder with a file of each kind, and runs the command that reads one of them."""
    for folder in ("planner-v1", "placement-v1"):
        shutil.copytree(STORED / folder, tmp_path, dirs_exist_ok=True)
    shutil.copy(ROOT / "clusters/software/megatron-deepspeed.json", tmp_path / "software.json")
    monkeypatch.chdir(tmp_path)

    def run_command(name, status=0):
        options = "--cluster", "cluster.json", "--json"
        done = run("meshfuse-plan", *COMMANDS[name], *options, status=status)
        return done.stderr if status else json.loads(done.stdout) | {"elapsed_seconds": 0}

    return run_command


def retyped(value, has_names=False):
    """With the keys in capitals and in reverse, and whole numbers as 8.0."""
    if isinstance(value, dict):
        return {
            key if has_names else key.upper(): retyped(value[key], key in NAMED)
            for key in reversed(value)
        }
    if isinstance(value, list):
        return [retyped(item) for item in value]
    return float(value) if type(value) is int else value


def replace(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("name", COMMANDS)
def test_mark_line_ends_blank_lines_key_order_and_letter_case(predict, name):
    want = predict(name)
    text = json.dumps(retyped(json.loads(Path(name).read_text())), indent="\t")
    Path(name).write_text("\n" + text.replace("\n", "\n\n") + "\n \n", "utf-8-sig", newline="\r\n")
    assert predict(name) == want


@pytest.mark.parametrize("name", COMMANDS)
def test_refusals_name_the_file_the_fault_and_what_was_expected(predict, name):
    clean = json.loads(Path(name).read_text())
    for contents, message in [
        (json.dumps(clean | {"remarks": 1}).encode(), 'there is no key "remarks"; the keys are '),
        (json.dumps(clean | {"version": "1"}).encode(), "version: expected a whole number"),
        (json.dumps(clean | {"version": 200}).encode(), "version: it is 200, but this meshfuse"),
        (json.dumps(clean).encode("utf-16"), "the file is in UTF-16; save it as UTF-8"),
        (b"", "the file is empty"),
    ]:
        Path(name).write_bytes(contents)
        assert f"{name}: {message}" in predict(name, status=1)


@pytest.mark.parametrize(("size", "want"), [("80GB", 80 * 10**9), ("80gib", 80 * 2**30)])
def test_sizes(predict, size, want):
    replace("cluster.json", "1 MiB", size)
    assert {group["capacity_bytes"] for group in predict("cluster.json")["groups"]} == {want}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "cluster.json",
            "1 MiB",
            "80G",
            'memory: expected a size such as 80GB or 80GiB, not "80G"',
        ),
        ("cluster.json", "8 Gbit/s", "8 Gb/s", '"8 Gb/s", which may mean bits or bytes'),
        ("calls.json", '"actor"', '"Actor"', '"actor" may or may not be the model "Actor"'),
        ("calls.json", '"actor"', '"actor "', '"actor" may or may not be the model "actor "'),
        ("placement.json", '"act"', '"Act"', 'no such call as "Act"; the calls are act, learn'),
    ],
)
def test_ambiguous_values_are_not_guessed(predict, name, old, new, message):
    replace(name, old, new)
    assert message in predict(name, status=1)


@pytest.mark.parametrize(
    "words",
    [
        "search program.mlir -o ./program.mlir",
        "search program.mlir --software software.json -o software.json",
        "place calls.json -o calls.json",
        "place calls.json -o cluster.json",
        "validate runs.csv --fit runs.csv",
        "simulate program.mlir --plan plan.json --trace plan.json",
        "simulate program.mlir --html program.mlir",
    ],
)
@pytest.mark.usefixtures("predict")
def test_no_output_overwrites_an_input(run, words):
    shutil.copy(ROOT / "examples/runs.csv", ".")
    target = Path(words.split()[-1])
    before = target.read_bytes()
    done = run("meshfuse-plan", *words.split(), "--cluster", "cluster.json", status=2)
    assert f"an output would overwrite {target}" in done.stderr
    assert target.read_bytes() == before


def test_runs_from_a_french_spreadsheet(run, tmp_path):
    """It has a mark, semicolons, decimal commas, and no-break spaces between thousands."""
    rows = [
        "Iteration Time (ms);Global Batch;Micro Batch;Hidden Size;Attention Heads;Layers;"
        "Sequence Length;Tensor Parallelism;Data Parallelism;Pipeline Parallelism",
        "1\u00a0450,25;4;2;64;2;1;16;1;1;1",
        ";;;;;;;;;",
        "12\u202f000;2;2;64;2;1;16;1;1;1",
    ]
    (tmp_path / "runs.csv").write_text("\n".join(rows), "utf-8-sig", newline="\r\n")
    options = "--cluster", "dgx-a100", "--json"
    result = json.loads(run("meshfuse-plan", "validate", tmp_path / "runs.csv", *options).stdout)
    assert [(r["measured_ms"], r["batch"]) for r in result["runs"]] == [(1450.25, 4), (12000, 2)]
