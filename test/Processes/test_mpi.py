"""Jobs that mpirun starts, and that succeed."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness.random_programs.generate import generate

A = np.linspace(-1, 1, 40, dtype=np.float32).reshape(5, 8)
B = np.linspace(1, -0.5, 32, dtype=np.float32).reshape(8, 4)
BIAS = np.arange(20, dtype=np.float32).reshape(5, 4)
WANTED = np.tanh(A.astype(np.float64) @ B) + BIAS
FILES = ["--inputs", "a.npy", "b.npy", "bias.npy", "--outputs", "out"]


def make_folder(folder, a=A):
    folder.mkdir()
    for name, value in {"a": a, "b": B, "bias": BIAS}.items():
        np.save(folder / f"{name}.npy", value)
    return folder


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("processes", [2, 5])
def test_rank_0_writes_and_prints(request, mpirun, product, report, tmp_path, target, processes):
    # No process sees another's folder, and each file is right only in that process's shards.
    command = ["meshfuse-run", product / f"{target}.mfx", *FILES, "--print-bytes", "--benchmark", 3]
    arguments = []
    for rank in range(processes):
        is_own = np.arange(8) // 2 % processes == rank
        folder = make_folder(tmp_path / str(rank), np.where(is_own, A, np.float32("nan")))
        arguments += [":", "-n", 1, "--wdir", folder, *command]
    env = request.getfixturevalue("emulator_env") if target == "cuda" else None
    *lines, timing = mpirun(*arguments[1:], env=env).splitlines()

    assert list(tmp_path.glob("*/out/*")) == [tmp_path / "0/out/c.npy"]
    np.testing.assert_allclose(np.load(tmp_path / "0/out/c.npy"), WANTED, rtol=1e-6, atol=1e-6)
    assert lines == ["c: 5x4xf32 in out/c.npy"] + [
        f"device {number} received {device['received_bytes']} bytes"
        for number, device in enumerate(report(product / "p.mlir", "--target", target)["devices"])
    ]
    assert timing.startswith("median")


def test_hard_cases(mpirun):
    path = Path(__file__).parent.parent / "Conformance" / "hard-cases.mlir"
    count = path.read_text().count("// -----\n") + 1
    output = mpirun("-n", 3, "meshfuse-check", path, "--split-input-file")
    assert f"{count} of {count} programs passed" in output


def test_random_programs(mpirun, tmp_path):
    path = tmp_path / "random.mlir"
    path.write_text("// -----\n".join(str(generate(seed, 8)) for seed in range(500, 512)))
    output = mpirun("-n", 3, "meshfuse-check", path, "--split-input-file")
    assert "12 of 12 programs passed" in output


def test_host_with_its_own_mpi(mpirun, build_dir, tmp_path):
    output = mpirun("-n", 4, build_dir / "test/Processes/MpiHost", "--gtest_color=no", cwd=tmp_path)
    assert output.count("[  PASSED  ] 5 tests") == 4


@pytest.fixture
def two_hosts():
    """Two network namespaces, joined by a veth pair and nothing else."""
    names = [f"meshfuse-{os.getpid()}-{side}" for side in "ab"]
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")

    def ip(words, check=True):
        return subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=check)

    try:
        for words in (
            f"netns add {names[0]}",
            f"netns add {names[1]}",
            f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}",
        ):
            if (done := ip(words, check=False)).returncode:
                pytest.skip(f"network namespaces cannot be made here: {done.stderr.strip()}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield names
    finally:
        for name in names:
            ip(f"netns delete {name}", check=False)


def test_two_hosts(two_hosts, mpirun, product, tool, tmp_path):
    first, second = two_hosts
    # It stands in for ssh: "agent HOST WORD...". The second host has a name of its own.
    agent = tmp_path / "agent"
    agent.write_text(
        f'#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts sh -c "hostname second; $*"\n'
    )
    agent.chmod(0o755)
    hosts = ["--host", "192.0.2.1:2,192.0.2.2:2", "--mca", "plm_rsh_agent", agent]
    hosts += ["--mca", "btl", "self,vader,tcp", "-n", 4]
    how = {"prefix": ["ip", "netns", "exec", first], "cwd": make_folder(tmp_path / "job")}

    assert mpirun(*hosts, "hostname", **how).split().count("second") == 2
    mpirun(*hosts, tool("meshfuse-run"), product / "cpu.mfx", *FILES, **how)
    np.testing.assert_allclose(np.load(tmp_path / "job/out/c.npy"), WANTED, rtol=1e-6, atol=1e-6)
    assert ": passed" in mpirun(*hosts, tool("meshfuse-check"), product / "p.mlir", **how)


@pytest.mark.skipif(
    "MESHFUSE_LARGE_TESTS" not in os.environ,
    reason="it touches over 4 GiB of memory; set MESHFUSE_LARGE_TESTS=1",
)
def test_message_past_2_gib(mpirun, run, tmp_path):
    count = 2**28 + 1000
    (tmp_path / "big.mlir").write_text(f"""
        mf.mesh @first = <["x"=1], devices=[0]>
        mf.mesh @second = <["x"=1], devices=[1]>
        !start = tensor<i64, #mf.sharding<@second, []>>
        !sent = tensor<{count}xi64, #mf.sharding<@second, [{{}}]>>
        !got = tensor<{count}xi64, #mf.sharding<@first, [{{}}]>>
        !offset = tensor<i64, #mf.sharding<@first, []>>
        func.func @main(%start: !start) -> (!offset, !offset) {{
          %index = mf.iota dim 0 : !sent
          %starts = mf.broadcast %start dims [] : !start to !sent
          %sent = mf.add %index, %starts : !sent
          %got = mf.reshard %sent : !sent to !got
          %place = mf.iota dim 0 : !got
          %offsets = mf.sub %got, %place : !got
          %least = mf.reduce min %offsets dims [0] : !got to !offset
          %most = mf.reduce max %offsets dims [0] : !got to !offset
          return %least, %most : !offset, !offset
        }}""")
    np.save(tmp_path / "start.npy", np.int64(42))
    run("meshfuse-compile", tmp_path / "big.mlir", "-o", tmp_path / "big.mfx")
    options = ["--inputs", "start.npy", "--outputs", ".", "--print-bytes"]
    output = mpirun("-n", 2, "meshfuse-run", "big.mfx", *options, cwd=tmp_path)
    assert f"device 0 received {8 * count} bytes" in output
    assert [np.load(tmp_path / f"result{n}.npy") for n in range(2)] == [42, 42]
