"""Random programs, meshes and shardings against the reference. The same seeds in every run."""

import re

from harness.random_programs.generate import generate
from harness.random_programs.search import find_failures
from harness.random_programs.shrink import shrink


def test_on_the_cpu(tool):
    assert list(find_failures([tool("meshfuse-check")], range(150))) == []


def test_on_emulated_gpus(tool, emulator_env):
    command = [tool("meshfuse-check"), "--target", "cuda"]
    assert list(find_failures(command, range(1000, 1075), env=emulator_env)) == []


def test_a_fault_is_found_and_shrunk(tool, emulator_env):
    faulty = emulator_env | {"MESHFUSE_EMULATOR_FAULT": "drop-event-waits"}
    command = [tool("meshfuse-check"), "--target", "cuda"]
    report = next(find_failures(command, range(25), env=faulty))
    seed = int(re.match(r"seed (\d+), shrunk", report)[1])
    assert report.count(" = mf.") < str(generate(seed)).count(" = mf.")


def test_shrinking_keeps_only_what_matters():
    program = next(p for p in map(generate, range(100)) if str(p).count("mf.scan") > 1)
    text = str(shrink(program, lambda text: "mf.scan" in text))
    assert text.count("mf.scan") == 1
    assert "#mf.sharding" not in text


def test_every_op_is_drawn():
    text = "".join(str(generate(seed)) for seed in range(150))
    ops = """argmax broadcast call cast concat dynamic_slice dynamic_update einsum gather iota pad
             random_bits reduce reshape reshard scan scatter select slice transpose"""
    assert [op for op in ops.split() if f"= mf.{op} " not in text] == []
    assert all(word in text for word in ["partial", "unit", "devices", "mf.alias", "mf.weight"])
