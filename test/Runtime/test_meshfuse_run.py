"""The options and exit statuses of meshfuse-run."""

import json
import re

import numpy as np
import pytest


def test_help_has_an_example(run):
    assert "Example:\n  meshfuse-run " in run("meshfuse-run", "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no program"),
        ("a.mfx x.npy", "input files follow --inputs"),
        ("a.mfx --fast", "no option --fast"),
        ("a.mfx --inputs --benchmark 1", "--inputs needs a value"),
        ("a.mfx --benchmark 0", "--benchmark takes a whole number from 1"),
        ("a.mfx --random-inputs -1", 'not "-1"'),
        ("a.mfx --timeout=nan", 'not "nan"'),
        ("a.mfx --gpus 0,", "--gpus takes a whole number"),
    ],
)
def test_wrong_usage(run, words, message):
    assert message in run("meshfuse-run", *words.split(), status=2).stderr


def test_missing_program(run, tmp_path):
    assert "absent.mfx" in run("meshfuse-run", tmp_path / "absent.mfx", status=1).stderr


def test_missing_input(one_matrix):
    error = one_matrix.run(status=1).stderr
    assert re.search(r'argument 0 \("m", at .*echo.mlir:2:\d+\) has no value', error)


def test_output_folder_that_is_a_file(one_matrix):
    done = one_matrix.run("--random-inputs", 0, "--outputs", one_matrix.program, status=1)
    assert "cannot create the folder" in done.stderr


def test_random_inputs_follow_the_seed(one_matrix, tmp_path):
    first, again, other = (one_matrix.results(tmp_path, f"--random-inputs={s}") for s in [1, 1, 2])
    assert np.array_equal(first, again)
    assert len(np.unique([first, other])) == 12
    assert [path.name for path in tmp_path.iterdir()] == ["result0.npy"]


def test_benchmark_and_trace(one_matrix, tmp_path):
    done = one_matrix.run("--random-inputs", 0, "--benchmark", 3, "--trace", tmp_path / "t.json")
    assert re.search(r"median [\d.]+ ms, min [\d.]+ ms, over 3 runs", done.stdout)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    moves = [event for event in events if event.get("cat") == "communication"]
    assert sorted(event["pid"] for event in moves) == [0, 1, 2]
    assert all("echo.mlir:3:" in event["args"]["location"] for event in moves)


def test_results_are_named_and_come_from_the_first_run(run, tmp_path):
    (tmp_path / "count.mlir").write_text("""
        mf.mesh @pair = <["x"=2]>
        !t = tensor<3xi32, #mf.sharding<@pair, [{"x"}]>>
        func.func @main(%total: !t {mf.name = "total", mf.alias = 0}, %step: !t {mf.weight})
            -> (!t {mf.name = "total"}, !t {mf.name = "../escape"}) {
          %next = mf.add %total, %step : !t
          return %next, %step : !t, !t
        }""")
    program, values, out = tmp_path / "count.mfx", tmp_path / "values.npy", tmp_path / "out"
    np.save(values, np.array([1, 2, 3], np.int32))
    run("meshfuse-compile", tmp_path / "count.mlir", "-o", program)
    run("meshfuse-run", "--inputs", values, values, program, "--outputs", out, "--benchmark", 2)
    written = {path.name: np.load(path).tolist() for path in out.iterdir()}
    assert written == {"total.npy": [2, 4, 6], "result1.npy": [1, 2, 3]}
