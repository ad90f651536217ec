"""Unmodified Hugging Face models, tensor-parallel, against eager PyTorch."""

import functools
import json
import os
import subprocess
import sys

import hf_models
import pytest
from hf_models import MESHES, MODELS


def check(result):
    assert result["error"] < 1e-4
    # Whatever the heads, and with a fused QKV matrix or grouped queries.
    assert result["communications"] == ["all-reduce"] * 2 * result["layers"]
    assert result["bind_communications"] == 0


@pytest.fixture(scope="module")
def small_results(request):
    """All small models in one process, which can find the emulator, and exports each one once."""
    try:
        env, targets = request.getfixturevalue("emulator_env"), ["cpu", "cuda"]
    except pytest.skip.Exception:
        env, targets = os.environ, ["cpu"]
    command = [sys.executable, hf_models.__file__, "--targets", *targets]
    env = env | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return {
        (x["model"], x["target"], x["mesh"]): x for x in map(json.loads, done.stdout.splitlines())
    }


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("name", MODELS)
def test_small_model_on_cpu(small_results, name, mesh):
    check(small_results[name, "cpu", mesh])


@pytest.mark.usefixtures("emulator_env")
@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("name", MODELS)
def test_small_model_on_emulated_cuda(small_results, name, mesh):
    check(small_results[name, "cuda", mesh])


@functools.cache
def pretrained_results(name):
    return {x["mesh"]: x for x in hf_models.compare(name, hf_models.pretrained(name), ["cpu"])}


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("name", MODELS)
def test_pretrained_model(name, mesh):
    if name != "gpt2" and not os.environ.get("MESHFUSE_TEST_PRETRAINED"):
        pytest.skip("a large download: set MESHFUSE_TEST_PRETRAINED=1")
    check(pretrained_results(name)[mesh])
