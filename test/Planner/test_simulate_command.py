"""meshfuse-plan simulate, and the plans that it hands to the other tools."""

import json
import shlex

import pytest

GPT = ("--gpt", "layers=4,hidden=64,heads=4,sequence=16,vocabulary=100,batch=8")
SPLIT = ("--tensor", 2, "--data", 2, "--pipeline", 2)


@pytest.fixture
def simulate(run):
    def simulate_on_a100(*words, status=0):
        return run("meshfuse-plan", "simulate", "--cluster", "dgx-a100", *words, status=status)

    return simulate_on_a100


def test_the_examples_of_the_help(run):
    examples = run("meshfuse-plan", "simulate", "--help").stdout.split("Examples:\n")[1]
    for line in examples.replace("\\\n", "").splitlines():
        assert "simulated step" in run(*shlex.split(line)).stdout


@pytest.mark.usefixtures("libdevice")
def test_a_programs_own_shardings(simulate, report, examples):
    program = examples / "training_step.mlir"
    result = json.loads(simulate(program, "--json", "--summary").stdout)
    assert [stage["devices"] for stage in result["stages"]] == [[0, 1], [2, 3]]
    compiled = report(program, "--target", "cuda")
    assert result["summary"]["communicated_bytes"] == sum(
        step["bytes"] for step in compiled["communications"]
    )


def test_files_and_a_saved_plan(simulate, tmp_path):
    plan, trace, page = (tmp_path / name for name in ("plan.json", "trace.json", "page.html"))
    outputs = ("--save-plan", plan, "--trace", trace, "--html", page)
    first = json.loads(simulate(*GPT, *SPLIT, "--recompute", "--json", *outputs).stdout)
    assert json.loads(trace.read_text())["traceEvents"]
    assert first["plan"] in page.read_text()
    again = json.loads(simulate(*GPT, "--plan", plan, "--json", "--no-shortcuts").stdout)
    assert again["step_seconds"] == pytest.approx(first["step_seconds"])
    assert (again["plan"], again["peak_bytes"]) == (first["plan"], first["peak_bytes"])


def test_not_fitting_is_a_result(simulate):
    assert "DOES NOT FIT" in simulate("--gpt", "layers=8,hidden=16384,heads=128").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ((), 2, "there is no model"),
        (("p.mlir", "--tensor", 2), 2, "--tensor needs --gpt"),
        ((*GPT, "--plan", "p.json", "--data", 2), 2, "--plan and --data belong to different"),
        ((*GPT, "--save-plan", "p.json"), 2, "--save-plan needs a plan"),
        ((*GPT, "--plan", "missing.json"), 1, "missing.json"),
    ],
)
def test_mistakes(simulate, words, status, message):
    done = simulate(*words, status=status)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("command", ["meshfuse-compile --report", "meshfuse-check"])
def test_a_plan_for_another_program(run, examples, tmp_path, command):
    plan = tmp_path / "plan.json"
    plan.write_text('{"stages": [{}], "tensors": {"fc.3.weight": [null, null]}}')
    done = run(*command.split(), examples / "planning" / "mlp.mlir", "--plan", plan, status=1)
    assert f'{plan}: the plan names "fc.3.weight"' in done.stderr
