"""gpt2_block.mlir on layer 0 of the published GPT-2, against a float64 block in NumPy."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors import safe_open

TOKENS, HEADS = 512, 12


@pytest.fixture(scope="module")
def checkpoint():
    try:
        return hf_hub_download("openai-community/gpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the weights of openai-community/gpt2 cannot be downloaded: {error}")


def block(x, weight):
    """`weight("ln_1.bias")` is that parameter of the layer."""

    def norm(x, name):
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return normal * weight(f"{name}.weight") + weight(f"{name}.bias")

    def linear(x, name):
        return x @ weight(f"{name}.weight") + weight(f"{name}.bias")

    qkv = linear(norm(x, "ln_1"), "attn.c_attn")
    q, k, v = qkv.reshape(TOKENS, 3, HEADS, -1).transpose(1, 2, 0, 3)
    scores = np.where(np.tri(TOKENS), q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]), -np.inf)
    attention = np.exp(scores - scores.max(-1, keepdims=True))
    attention /= attention.sum(-1, keepdims=True)
    x = x + linear((attention @ v).swapaxes(0, 1).reshape(x.shape), "attn.c_proj")
    up = linear(norm(x, "ln_2"), "mlp.c_fc")
    active = up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3)))
    return x + linear(active, "mlp.c_proj")


def test_layer_0(run, examples, checkpoint, tmp_path):
    with safe_open(checkpoint, "numpy") as weights:
        words = weights.get_tensor("wte.weight")
        ids = np.random.default_rng(0).integers(len(words), size=TOKENS)
        x = words[ids] + weights.get_tensor("wpe.weight")[:TOKENS]
        want = block(x.astype(float), lambda name: weights.get_tensor(f"h.0.{name}").astype(float))

    np.save(tmp_path / "x.npy", x[None])
    executable = tmp_path / "block.mfx"
    run("meshfuse-compile", examples / "gpt2_block.mlir", "-o", executable)
    inputs = ["--inputs", tmp_path / "x.npy", checkpoint]
    run("meshfuse-run", executable, *inputs, "--outputs", tmp_path)
    got = np.load(tmp_path / "y.npy")[0]
    assert np.linalg.norm(got - want) / np.linalg.norm(want) < 1e-4
