"""The tools on emulated GPUs: what they say of an unfit machine, shared GPUs, and processes."""

import json
import subprocess

import numpy as np
import pytest

# The product's inner dimension is split, and its result is split unevenly by rows.
PROGRAM = """
mf.mesh @pair = <["x"=2]>
!a = tensor<5x8xf32, #mf.sharding<@pair, [{}, {"x"}]>>
!b = tensor<8x4xf32, #mf.sharding<@pair, [{"x"}, {}]>>
!c = tensor<5x4xf32, #mf.sharding<@pair, [{"x"}, {}]>>
func.func @main(%a: !a, %b: !b) -> (!c {mf.name = "c"}) {
  %product = mf.einsum "mk,kn->mn" %a, %b : (!a, !b) -> tensor<5x4xf32>
  %c = mf.tanh %product : tensor<5x4xf32> to !c
  return %c : !c
}
"""
A = np.linspace(-1, 1, 40, dtype=np.float32).reshape(5, 8)
B = np.linspace(1, -0.5, 32, dtype=np.float32).reshape(8, 4)
WANTED = np.tanh(A.astype(np.float64) @ B)


@pytest.fixture(scope="module")
def files(run, tmp_path_factory, libdevice):
    folder = tmp_path_factory.mktemp("program")
    (folder / "p.mlir").write_text(PROGRAM)
    np.save(folder / "a.npy", A)
    np.save(folder / "b.npy", B)
    options = ["--target", "cuda", "--arch", "sm_90", "-o", folder / "p.mfx"]
    run("meshfuse-compile", folder / "p.mlir", *options)
    return folder


@pytest.fixture
def arguments(files):
    return [files / "p.mfx", "--inputs", files / "a.npy", files / "b.npy"]


@pytest.fixture
def run_pair(tool, emulator_env, tmp_path):
    """Runs a tool as two processes, each with `hosts[rank]` for NCCL's host, and returns both."""

    def run_both(name, *arguments, hosts=("one", "one")):
        command = [tool(name), *arguments, "--ranks", "2", "--rendezvous", tmp_path / "meet"]
        processes = [
            subprocess.Popen(
                [*command, "--rank", str(rank)],
                env=emulator_env | {"NCCL_HOSTID": host},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for rank, host in enumerate(hosts)
        ]
        return [(process.communicate()[0], process.returncode) for process in processes]

    return run_both


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("GPUS", "0", "2 GPUs are needed, but 0 were found"),
        ("GPUS", "1", "2 GPUs are needed, but 1 was found; to put every device on the first GPU"),
        ("CAPABILITY", "8.0", "is sm_80; compile it with --arch sm_80"),
        ("DRIVER_VERSION", "11020", "supports CUDA 11.2, but meshfuse needs 11.4"),
        ("DRIVER_VERSION", "11080", "supports CUDA 11.8, but matrix products use cuBLASLt"),
        ("MEMORY_MIB", "0", "not enough memory on GPU 0"),
    ],
)
def test_unfit_machine(run, arguments, emulator_env, setting, value, message):
    env = emulator_env | {f"MESHFUSE_EMULATOR_{setting}": value}
    assert message in run("meshfuse-run", *arguments, env=env, status=1).stderr


@pytest.mark.parametrize(
    ("broken", "name"),
    [("libcuda.so.1", "NVIDIA driver"), ("libcublasLt.so.*", "cuBLASLt"), ("libnccl.so.2", "NCCL")],
)
def test_unusable_library(run, arguments, emulator_env, build_dir, tmp_path, broken, name):
    # Under the library's name stands one that has none of its functions.
    (emulated,) = (build_dir / "test" / "emulator").glob(broken)
    (tmp_path / emulated.name).symlink_to(build_dir / "test" / "Runtime" / "libSampleKernels2.so")
    env = {key: value for key, value in emulator_env.items() if not key.endswith("_LIBRARY")}
    env["LD_LIBRARY_PATH"] = f"{tmp_path}:{env['LD_LIBRARY_PATH']}"
    error = run("meshfuse-run", *arguments, env=env, status=1).stderr
    assert f"{name} ({emulated.name}) has no function" in error
    if name == "NCCL":
        run("meshfuse-run", *arguments, "--gpus", "0", env=env)


def test_one_gpu_runs_every_device(run, arguments, emulator_env, tmp_path):
    env = emulator_env | {"MESHFUSE_EMULATOR_GPUS": "1"}
    options = ["--gpus", "0", "--outputs", tmp_path, "--benchmark", "3"]
    run("meshfuse-run", *arguments, *options, env=env)
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), WANTED, atol=1e-6)


@pytest.mark.parametrize("gpus", ["0,1", "0"])
def test_processes_write_their_own_shards(run_pair, arguments, tmp_path, gpus):
    options = ["--gpus", gpus, "--outputs", tmp_path, "--trace", tmp_path / "t.json"]
    outcomes = run_pair("meshfuse-run", *arguments, *options, hosts=("one", "two"))
    for rank, rows in enumerate([WANTED[:3], WANTED[3:]]):
        assert outcomes[rank] == (f"c: 5x4xf32 in {tmp_path}/c.device{rank}.npy\n", 0)
        np.testing.assert_allclose(np.load(tmp_path / f"c.device{rank}.npy"), rows, atol=1e-6)
        events = json.loads((tmp_path / f"t.rank{rank}.json").read_text())["traceEvents"]
        assert {event["pid"] for event in events} == {rank}
    assert not list(tmp_path.glob("meet*"))


def test_processes_check_their_own_shards(run_pair, files):
    for output, status in run_pair("meshfuse-check", files / "p.mlir", "--target", "cuda"):
        assert status == 0, output
        assert "relative error" in output


def test_a_process_does_not_vouch_for_what_it_lacks(run_pair, tmp_path):
    (tmp_path / "send.mlir").write_text("""
mf.mesh @first = <["x"=1], devices=[0]>
mf.mesh @second = <["x"=1], devices=[1]>
!here = tensor<3xf32, #mf.sharding<@first, [{}]>>
!there = tensor<3xf32, #mf.sharding<@second, [{}]>>
func.func @main(%a: !here) -> !there {
  %b = mf.reshard %a : !here to !there
  return %b : !there
}
""")
    sender, receiver = run_pair("meshfuse-check", tmp_path / "send.mlir", "--target", "cuda")
    assert "held by other processes" in sender[0]
    assert "exact" in receiver[0]


def test_two_ranks_on_one_card_are_refused(run_pair, arguments):
    # The first to hear of it leaves, and the other may then wait in vain.
    outcomes = run_pair("meshfuse-run", *arguments, "--gpus", "0", "--timeout", "5")
    assert [status for _, status in outcomes] == [1, 1]
    assert any("failed in NCCL: invalid usage" in output for output, _ in outcomes)


def test_process_options_go_together(run, arguments):
    assert "given together" in run("meshfuse-run", *arguments, "--rank", "0", status=2).stderr
