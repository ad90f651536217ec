"""meshfuse-check and meshfuse-replay as a user meets them, with right and wrong input."""

import itertools
import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

DOUBLE = """\
mf.mesh @m = <["x"=2], devices=[1, 0]>
!rows = tensor<3x2xf32, #mf.sharding<@m, [{"x"}, {}]>>
func.func @main(%a: !rows {mf.name = "a"}, %b: !rows) -> (!rows {mf.name = "sum"}) {
  %r = mf.add %a, %b : !rows
  return %r : !rows
}
"""
ONES = np.ones((3, 2), np.float32)


@pytest.fixture
def write(tmp_path):
    """Writes a program or a tensor, and returns its path."""

    def write_file(name, content):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content)
        else:
            np.save(path, content)
        return path

    return write_file


def only_error(done):
    [line] = done.stderr.splitlines()
    assert done.stdout == ""
    return line


@pytest.mark.parametrize("tool_name", ["meshfuse-check", "meshfuse-replay"])
def test_help_has_an_example(run, tool_name):
    assert "Example:" in run(tool_name, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no program is given"),
        (["a.mlir", "b.mlir"], "there are two programs"),
        (["a.mlir", "--fast"], "there is no option --fast"),
        (["a.mlir", "--seed"], "--seed needs a value"),
        (["a.mlir", "--seed", "-1"], "--seed takes a whole number from 0"),
        (["a.mlir", "--tolerance=nan"], "--tolerance takes a number from 0 to 1"),
        (["a.mlir", "--print-shards=no"], "--print-shards takes no value"),
        (["a.mlir", "--target", "tpu"], 'there is no target "tpu"'),
        (["a.mlir", "--reference-only"], "--reference-only needs --save"),
    ],
)
def test_wrong_usage(run, arguments, cause):
    assert cause in run("meshfuse-check", *arguments, status=2).stderr


def test_missing_program(run):
    assert "missing.mlir" in only_error(run("meshfuse-check", "missing.mlir", status=1))


def test_wrong_program(run, write):
    program = write("p.mlir", DOUBLE.replace("mf.add %a, %b", "mf.add %a, %c"))
    assert "p.mlir:4:19: use of undeclared" in only_error(run("meshfuse-check", program, status=1))


def test_argument_that_the_host_cannot_hold(run, write):
    program = write("p.mlir", DOUBLE.replace("3x2", "1000000x1000000"))
    error = only_error(run("meshfuse-check", program, status=1))
    assert "p.mlir:3:17: a tensor of shape [1000000, 1000000] is too large" in error


def test_calls_that_nest_too_deeply(run, write):
    def function(name, body):
        return f"func.func @{name}() {{\n  {body}\n  return\n}}\n"

    names = ["main", *(f"f{depth}" for depth in range(64))]
    callers = [function(a, f"mf.call @{b}() : () -> ()") for a, b in itertools.pairwise(names)]
    program = write("p.mlir", "".join(callers) + function(names[-1], ""))
    error = only_error(run("meshfuse-check", program, status=1))
    assert re.search(r"p.mlir:\d+:3: calls nest deeper than the limit of 64", error)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ([ONES.T, ONES], r'0.npy: argument 0 \("a", at .*p.mlir:3:17\).*3x2xf32.*2x3xf32'),
        ([ONES, ONES.astype(float)], r"1.npy: argument 1 \(at .*p.mlir:3:44\).*3x2xf32.*3x2xf64"),
        ([ONES], r"argument 1 .* has no value"),
        ([ONES] * 3, r"2.npy: no argument is left"),
    ],
    ids=["shape", "type", "too few", "too many"],
)
def test_wrong_inputs(run, write, tensors, cause):
    files = [write(f"{index}.npy", tensor) for index, tensor in enumerate(tensors)]
    done = run("meshfuse-check", write("p.mlir", DOUBLE), "--inputs", *files, status=1)
    assert re.search(cause, only_error(done))


def test_a_seed_fills_in_missing_inputs(run, write):
    def shards(seed):
        inputs = ["--inputs", write("a.npy", ONES), "--seed", seed]
        return run("meshfuse-check", write("p.mlir", DOUBLE), *inputs, "--print-shards").stdout

    assert shards(1) == shards(1) != shards(2)


def test_too_few_gpus(run, write, emulator_env):
    command = ["meshfuse-check", write("p.mlir", DOUBLE), "--target", "cuda"]
    env = emulator_env | {"MESHFUSE_EMULATOR_GPUS": "1"}
    error = only_error(run(*command, status=1, env=env))
    assert "p.mlir: 2 GPUs are needed, but 1 was found" in error
    run(*command, "--gpus", "0", env=env)


def test_custom_call_is_refused(run, write):
    call = 'mf.custom_call "mine"(%a) factors "ab->ab" : (!rows) -> !rows'
    program = write("p.mlir", DOUBLE.replace("mf.add %a, %b : !rows", call))
    error = only_error(run("meshfuse-check", program, status=1))
    assert (
        'p.mlir:4:8: the reference interpreter has no function for the custom call "mine"' in error
    )


def test_a_wrong_part_does_not_stop_the_others(run, write):
    parts = [DOUBLE, DOUBLE.replace("mf.add", "mf.and"), DOUBLE]
    program = write("p.mlir", "// -----\n".join(parts))
    done = run("meshfuse-check", program, "--split-input-file", status=1)
    assert "p.mlir:11:8: 'mf.and' op" in done.stderr
    assert "p.mlir:15: passed" in done.stdout
    assert done.stdout.endswith("2 of 3 programs passed\n")


def test_state_carries_to_a_second_run(check, write):
    program = write("p.mlir", DOUBLE.replace('mf.name = "a"', "mf.alias = 0"))
    ones = write("ones.npy", ONES)
    shards = check(program, "--inputs", ones, ones, "--print-shards").stdout
    assert re.findall(r"device 0 \[2:3, 0:2\]: (.*)", shards) == ["2 2", "3 3"]


@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min"])
@pytest.mark.parametrize("element", ["bf16", "i32"])
def test_every_device_gets_an_addend(run, write, kind, element):
    text = f"""
        mf.mesh @m = <["x"=3]>
        !t = tensor<64x{element}, #mf.sharding<@m, [{{}}], partial = {kind}{{"x"}}>>
        func.func @main(%x: !t) -> !t {{
          return %x : !t
        }}"""
    shards = run("meshfuse-check", write("p.mlir", text), "--print-shards").stdout
    addends = re.findall(r"device \d \[0:64\]: (.*)", shards)
    assert len(set(addends)) == 3
    assert all(len(set(addend.split())) > 4 for addend in addends)


@pytest.fixture
def saved(run, write, tmp_path):
    ones = write("ones.npy", ONES)
    folder = tmp_path / "saved"
    run("meshfuse-check", write("p.mlir", DOUBLE), "--inputs", ones, ones, "--save", folder)
    return folder


def test_replay_names_the_wrong_element(run, saved):
    assert "1 of 1 programs passed" in run("meshfuse-replay", saved).stdout
    tensors = load_file(saved / "tensors.safetensors")
    tensors["run1.result0"][2, 1] = 2.5
    save_file(tensors, saved / "tensors.safetensors")
    report = run("meshfuse-replay", saved, status=1).stdout
    assert 'result 0 "sum" (3x2xf32): WRONG: device 0: index [2, 1]: got 2, wanted 2.5' in report


@pytest.mark.parametrize("name", ["program.mfx", "tensors.safetensors", "tolerances.txt"])
def test_replay_refuses_an_emptied_file(run, saved, name):
    (saved / name).write_text("")
    assert name in run("meshfuse-replay", saved, status=1).stderr
