"""Installs the package into a clean virtual environment, and runs a sharded program there."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from sample_programs import LINEAR

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = f"""
import sys, numpy as np, meshfuse as mf
assert mf.__file__.startswith(sys.prefix), mf.__file__
w, x, bias = (np.ones(shape, np.float32) for shape in [(7, 3), (5, 7), (5, 3)])
shards = mf.compile({LINEAR!r}, cache=False)(w, x, bias).shards
np.testing.assert_allclose([shards[0], shards[1]], 7 * np.e + 1, rtol=1e-6)
"""

builds_from_source = pytest.mark.skipif(
    not os.environ.get("MESHFUSE_TEST_INSTALLS"),
    reason="it builds the project again; run it with MESHFUSE_TEST_INSTALLS=1 .venv/bin/pytest",
)


def execute(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=cwd, env=env, check=True)


def install_and_run(requirement, folder):
    python = folder / "venv" / "bin" / "python"
    execute(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", python]
    execute(*pip, "install", "--no-compile", requirement, cwd=folder)
    execute(python, "-c", PROGRAM, cwd=folder)


def check_wheel(source, folder, *options):
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", *options, source, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as files:
        stub = (ROOT / "python_stubs" / "meshfuse" / "_core.pyi").read_bytes()
        assert files.read("meshfuse/_core.pyi") == stub
        assert "meshfuse/py.typed" in files.namelist()
    install_and_run(wheel, folder)


def test_a_wheel_around_the_module_that_is_built_already(tmp_path):
    """All of the packaging but the compilation. A .gitignore would hide the module."""
    source = tmp_path / "source"
    for folder in ["python", "python_stubs"]:
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=skipped)
    for file in ["CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"]:
        shutil.copy(ROOT / file, source)
    check_wheel(source, tmp_path, "--no-build-isolation", "--config-settings=wheel.cmake=false")


@builds_from_source
def test_a_wheel_from_source(tmp_path):
    check_wheel(ROOT, tmp_path)


@builds_from_source
def test_an_install_from_git(tmp_path):
    install_and_run(f"git+{ROOT.as_uri()}", tmp_path)
