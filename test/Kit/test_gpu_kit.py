"""The GPU kit passes under emulation far from the checkout, and fails when it should."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from gpu_kit import host, report
from gpu_kit.contents import on_one_device
from gpu_kit.processes import Runner
from gpu_kit.stages import Stages
from workloads import GPU_SIZES, NAMES, tensors

PACK = Path(__file__).resolve().parents[2] / "bench" / "pack_gpu_kit.py"


@pytest.fixture(scope="module")
def kit(build_dir, emulator_env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    options = ["--tools", build_dir / "bin", "--output", folder / "packed"]
    subprocess.run([sys.executable, PACK, *options], check=True)
    return (folder / "packed").rename(folder / "moved")


@pytest.fixture
def short_kit(kit, tmp_path):
    """A copy with one group of programs in each row, and one workload."""
    copy = shutil.copytree(kit, tmp_path / "kit")
    manifest = json.loads((copy / "manifest.json").read_text())
    for row in ["conformance", "examples", "nccl", "memcheck", "racecheck"]:
        manifest[row] = [["matmul"]]
    manifest["conformance"] = [["cast/0"]]
    manifest["small_sizes"] = {"latency": manifest["small_sizes"]["latency"]}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


@pytest.fixture
def run_kit(emulator_env, tmp_path):
    """Returns the process, and its rows by their names."""

    def run(kit, *options, **variables):
        command = [sys.executable, kit / "run.py", *options]
        env = emulator_env | {"PYTHONPATH": ""} | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.stderr == ""
        results = json.loads((tmp_path / "gpu-kit-results" / "results.json").read_text())
        assert results["passed"] == (done.returncode == 0)
        return done, {row["name"]: row for row in results["rows"]}

    return run


def with_verdict(rows, verdict):
    return {name for name, row in rows.items() if row["verdict"] == verdict}


CHECKS = {"conformance", "examples", "suite at reduced sizes", "NCCL, two processes"}


def test_passes_under_emulation(kit, run_kit):
    done, rows = run_kit(kit, "--emulated")
    assert done.returncode == 0, done.stdout
    assert with_verdict(rows, "passed") == {"card", *CHECKS}
    assert with_verdict(rows, "not applicable") >= {"memcheck", "racecheck", "torch.compile", "JAX"}
    assert "on emulated GPU" in done.stdout
    assert " ms" not in done.stdout


def test_tools_need_only_the_c_and_cpp_libraries(kit, unsanitized):
    unsanitized("sanitized tools also need the sanitizers' runtime")
    for tool in ["meshfuse-run", "meshfuse-replay"]:
        lines = subprocess.check_output(["ldd", kit / "bin" / tool], text=True).splitlines()
        names = {Path(line.split()[0]).name.split(".so")[0] for line in lines}
        assert names <= {"linux-vdso", "ld-linux-x86-64", "libc", "libm", "libgcc_s", "libstdc++"}


def test_a_missing_sanitizer_or_peer_fails_a_real_run(short_kit, run_kit, tmp_path):
    for peer in ["torch", "jax"]:
        (tmp_path / f"{peer}.py").write_text(f"raise ModuleNotFoundError('no {peer} here')")
    done, rows = run_kit(short_kit, **dict.fromkeys(["PATH", "CUDA_HOME", "PYTHONPATH"], tmp_path))
    assert done.returncode == 1
    assert with_verdict(rows, "passed") == CHECKS
    for row, reason in [
        ("card", "--emulated goes with the emulator"),
        ("memcheck", "compute-sanitizer is neither"),
        ("racecheck", "compute-sanitizer is neither"),
        ("torch.compile", "no torch here"),
        ("JAX", "no jax here"),
        ("decode", "skipped, for want of a reference"),
    ]:
        assert reason in rows[row]["failures"][0]
    assert len(with_verdict(rows, "not measured")) == 6


def test_a_wrong_or_missing_result_fails_only_its_row(short_kit, run_kit):
    shutil.rmtree(short_kit / "checks" / "cast" / "0")
    reference = short_kit / "suite" / "small" / "latency" / "reference.npy"
    tensors.save(reference, -tensors.load(reference))
    done, rows = run_kit(short_kit, "--emulated")
    assert done.returncode == 1
    assert with_verdict(rows, "FAILED") == {"conformance", "suite at reduced sizes"}


@pytest.mark.parametrize(
    ("summary", "status", "failure"),
    [("0 errors", 0, None), ("2 errors", 3, "exit status 3"), ("2 errors", 0, "did not print")],
)
def test_the_sanitizer_must_report_nothing(tmp_path, monkeypatch, summary, status, failure):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text(
        f"#!/bin/sh\necho 1 of 1 programs passed; echo ERROR SUMMARY: {summary}; exit {status}\n"
    )
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    log = io.StringIO()
    with pytest.raises(tensors.Failure, match=failure) if failure else nullcontext():
        Stages(tmp_path, None, tmp_path, Runner(log)).sanitize("memcheck", ["matmul"])
    assert "compute-sanitizer --tool memcheck" in log.getvalue()


def test_packing_leaves_another_folder_alone(tmp_path):
    done = subprocess.run([sys.executable, PACK, "--output", tmp_path], capture_output=True)
    assert (done.returncode, b"is not a kit" in done.stderr) == (1, True)


def test_a_command_is_stopped_at_its_deadline(tmp_path):
    with open(tmp_path / "log", "w") as log:
        runner = Runner(log)
        assert runner.run(["sleep", "1000"], 0.2, {}).ending == "ran out of time"
        assert runner.run(["touch", tmp_path / "late"], 0.2, {}).ending == "ran out of time"
    assert not (tmp_path / "late").exists()


def test_finds_libraries_in_pip_packages(tmp_path, monkeypatch):
    files = [
        tmp_path / "nvidia" / f for f in ["cu13/lib/libcublasLt.so.13", "nccl/lib/libnccl.so.2"]
    ]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/first")
    assert host.library_path().split(os.pathsep)[:3] == ["/first", *(str(f.parent) for f in files)]


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [(-1, np.nan, "is nan"), (-1, 1.1, "is 1.1"), (slice(None), 1.02, "relative error is 0.02")],
)
def test_comparison_notices(where, value, message):
    want = np.ones(tensors.CHUNK + 5, np.float32)
    got = want * 1.01
    assert tensors.check_close(got, want, 1.6e-2) == pytest.approx(0.01, rel=1e-3)
    got[where] = value
    with pytest.raises(tensors.Failure, match=message):
        tensors.check_close(got, want, 1.6e-2)


def test_targets_follow_from_the_times():
    # Made-up times. all_to_all moves 2^30 bytes, norm_chain and vocab_lse about 1.5 times as many.
    results = {
        contestant: {name: {"ms": milliseconds} for name in NAMES}
        for contestant, milliseconds in [("meshfuse", 1), ("torch.compile", 2.5), ("JAX", 0.5)]
    }
    results["meshfuse"]["decode"] = {"failure": "wrong"}
    workloads, copy = on_one_device(GPU_SIZES), {"bytes_per_second": 1500 * 2**30}
    rows = report.target_rows(workloads, results, copy)
    assert [row.verdict for row in rows[:4]] == ["not measured", "met", "met", "MISSED"]
    assert rows[3].figures == "66.7% of the copy"
    assert [row.verdict for row in rows[4:]] == ["not measured", "met"]

    results["meshfuse"]["decode"] = {"ms": 2**7}
    mean = report.target_rows(workloads, results, copy)[4]
    assert mean.verdict == "MISSED"
    assert mean.figures == "1.250 times as fast as torch.compile, 0.250 times as fast as JAX"
