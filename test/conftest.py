"""Fixtures that give the tests the built tools, the examples and the emulated GPUs."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("MESHFUSE_BUILD_DIR", ROOT / "build"))


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def tool(build_dir):
    """`tool("meshfuse-run")` is that program's path."""

    def find(name):
        path = build_dir / "bin" / name
        assert path.exists(), f"{path} is missing: run ./dev build"
        return path

    return find


@pytest.fixture(scope="session")
def run(tool):
    """`run("meshfuse-run", path, status=1)` checks the exit status, and returns the process."""

    def run_tool(name, *arguments, status=0, env=None):
        command = [tool(name), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_tool


@pytest.fixture(scope="session")
def emulator_env(build_dir):
    """The environment in which the tools find emulated GPUs."""
    libraries = build_dir / "test" / "emulator"
    if not (libraries / "libcuda.so.1").exists():
        pytest.skip("the emulator needs the CUDA Toolkit's headers and nccl.h to build")
    path = filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")])
    nccl = str(libraries / "libnccl.so.2")
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(path), "MESHFUSE_NCCL_LIBRARY": nccl}


@pytest.fixture(params=["cpu", "emulated-cuda"])
def check(request, run):
    """`check(path, ...)` runs meshfuse-check: once on the CPU, and once on emulated GPUs."""
    target, env = "cpu", None
    if request.param != "cpu":
        target, env = "cuda", request.getfixturevalue("emulator_env")
    return functools.partial(run, "meshfuse-check", "--target", target, env=env)


@pytest.fixture(scope="session")
def report(run):
    """`report(path, ...)` is what meshfuse-compile says with --report=json."""
    return lambda *arguments: json.loads(
        run("meshfuse-compile", *arguments, "--report=json").stdout
    )
