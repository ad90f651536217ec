"""Each file that a tool writes stays whole when the disk is full or the tool is killed."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

GPT = "layers=1,hidden=16,heads=2,sequence=4,vocabulary=8,batch=2"
SIMULATE = f"meshfuse-plan simulate --gpt {GPT} --cluster dgx-a100"
SEARCH = "--cluster dgx-a100 --devices 1 --budget 1000s --quiet"

COMMANDS = {
    "executable": "meshfuse-compile {examples}/matmul.mlir -o out",
    "kernels": "meshfuse-compile {examples}/matmul.mlir --dump-kernels .",
    "program": "meshfuse-opt {examples}/matmul.mlir -o out",
    "results": "meshfuse-run {inputs}/gather.mfx --random-inputs 0 --outputs .",
    "trace": "meshfuse-run {inputs}/gather.mfx --random-inputs 0 --trace out",
    "simulated-trace": f"{SIMULATE} --trace out",
    "html": f"{SIMULATE} --html out",
    "simulated-plan": f"{SIMULATE} --data 2 --save-plan out",
    "found-plan": "meshfuse-plan search {examples}/planning/mlp.mlir -o out " + SEARCH,
    "placement": "meshfuse-plan place {inputs}/calls.json -o out " + SEARCH,
    "software": "meshfuse-plan validate {inputs}/runs.csv --cluster dgx-a100 --fit out",
}

# It has no kernels, since the limit on files also counts for the one in memory that holds them.
GATHER = """
mf.mesh @pair = <["x"=2]>
!split = tensor<64xf32, #mf.sharding<@pair, [{"x"}]>>
!whole = tensor<64xf32, #mf.sharding<@pair, [{}]>>
func.func @main(%x: !split) -> !whole {
  %y = mf.reshard %x : !split to !whole
  return %y : !whole
}
"""

RUNS = """\
global batch,micro batch,hidden size,attention heads,# layers,sequence length,\
tensor parallelism,data parallelism,pipeline parallelism,iteration time (ms)
1,1,16,2,1,4,1,1,1,1
"""


@pytest.fixture(scope="module")
def inputs(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    calls = [{"name": "score", "model": "critic", "gpt": GPT + ",program=infer"}]
    graph = {"format": "meshfuse-calls", "version": 1, "calls": calls}
    (folder / "calls.json").write_text(json.dumps(graph))
    (folder / "runs.csv").write_text(RUNS)
    (folder / "gather.mlir").write_text(GATHER)
    run("meshfuse-compile", folder / "gather.mlir", "-o", folder / "gather.mfx")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Writer:
    """A command, and the files that it writes when nothing is amiss."""

    def __init__(self, command, folder):
        self.command = command
        self.run(folder, 0)
        self.files = contents(folder)
        self.largest = max(self.files, key=lambda name: len(self.files[name]))

    def run(self, folder, status, prepare=None):
        done = subprocess.run(
            self.command, cwd=folder, preexec_fn=prepare, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    def write_old_files(self, folder):
        for name in self.files:
            (folder / name).write_bytes(b"old")

    def run_with_room_for_half(self, folder, status, action):
        """The write that passes half of the largest file raises SIGXFSZ, which has `action`."""
        room = len(self.files[self.largest]) // 2

        def limit():
            signal.signal(signal.SIGXFSZ, action)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        return self.run(folder, status, limit)

    def check_files_are_whole(self, folder):
        found = contents(folder)
        assert found[self.largest] == b"old"
        assert all(found[name] in (b"old", new) for name, new in self.files.items())


@pytest.fixture(scope="module", params=COMMANDS)
def writer(request, tool, examples, inputs, tmp_path_factory):
    name, *words = COMMANDS[request.param].split()
    arguments = [word.format(examples=examples, inputs=inputs) for word in words]
    return Writer([tool(name), *arguments], tmp_path_factory.mktemp("written"))


def test_a_full_disk(writer, small_disk):
    folder = small_disk.folder
    writer.write_old_files(folder)
    with small_disk.full():
        message = writer.run(folder, 1)
    assert any(f"{name}': No space left on device" in message for name in writer.files), message
    assert contents(folder) == dict.fromkeys(writer.files, b"old")


def test_a_write_that_fails_halfway(writer, tmp_path):
    writer.write_old_files(tmp_path)
    message = writer.run_with_room_for_half(tmp_path, 1, signal.SIG_IGN)
    assert f"{writer.largest}': File too large" in message
    writer.check_files_are_whole(tmp_path)
    assert contents(tmp_path).keys() == writer.files.keys()


def test_a_kill_halfway_through_a_write(writer, tmp_path):
    writer.write_old_files(tmp_path)
    writer.run_with_room_for_half(tmp_path, -signal.SIGXFSZ, signal.SIG_DFL)
    writer.check_files_are_whole(tmp_path)
    writer.run(tmp_path, 0)
    assert contents(tmp_path).keys() == writer.files.keys()
    assert b"old" not in contents(tmp_path).values()


def test_a_bad_program_leaves_the_old_output(run, tmp_path):
    (tmp_path / "bad.mlir").write_text("func.func @main(")
    (tmp_path / "out").write_text("old")
    for name in ("meshfuse-opt", "meshfuse-compile"):
        run(name, tmp_path / "bad.mlir", "-o", tmp_path / "out", status=1)
        assert (tmp_path / "out").read_text() == "old"


def test_a_case_that_was_saved_in_part_is_not_replayed(run, examples, small_disk):
    save = "meshfuse-check", examples / "matmul.mlir", "--save", small_disk.folder
    with small_disk.full():
        assert "No space left on device" in run(*save, status=1).stderr
    assert not os.listdir(small_disk.folder)
    run("meshfuse-replay", small_disk.folder, status=1)
    run(*save)
    run("meshfuse-replay", small_disk.folder)


@pytest.mark.parametrize(
    ("action", "status"), [(signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ)]
)
def test_a_case_outlives_a_save_that_stops_halfway(run, tool, examples, tmp_path, action, status):
    old, new = tmp_path / "old", tmp_path / "new"
    new.mkdir()
    writer = Writer([tool("meshfuse-check"), examples / "matmul.mlir", "--save", "."], new)
    run("meshfuse-check", examples / "matmul.mlir", "--seed", 1, "--save", old)
    before = contents(old)
    writer.run_with_room_for_half(old, status, action)
    assert {name: (old / name).read_bytes() for name in before} == before
    writer.run(old, 0)
    assert contents(old) == writer.files != before


@pytest.mark.parametrize(
    "command",
    [
        "meshfuse-compile {inputs}/gather.mlir --report",
        "meshfuse-run {inputs}/gather.mfx --random-inputs 0",
        "meshfuse-check {inputs}/gather.mlir",
        SIMULATE,
    ],
)
def test_standard_output_on_a_full_disk(tool, inputs, command):
    name, *arguments = (word.format(inputs=inputs) for word in command.split())
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([tool(name), *arguments], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"to standard output" in done.stderr
