"""Modules on the meta device, whose shards come straight from safetensors files."""

import hf_models
import pytest
import torch
from hf_models import relative_error
from safetensors.torch import save_file
from torch import nn

import meshfuse as mf
import meshfuse.torch

MESH = mf.Mesh({"tp": 2})
X = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_meta(make, *arguments):
    with torch.device("meta"):
        return make(*arguments).eval()


@pytest.mark.parametrize("name", ["llama", "vit", "bert"])
def test_split_checkpoint_of_a_hugging_face_model(name, tmp_path):
    """Llama has tied weights and rotary frequencies, ViT is saved under other names, and BERT has
    position ids that are not saved."""
    model = hf_models.small(name, num_hidden_layers=1)
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    empty = on_meta(type(model), model.config)
    inputs = hf_models.make_inputs(name, model.config)
    shardings = hf_models.tensor_parallel(name, MESH)
    exe = mf.torch.compile(empty, inputs, param_shardings=shardings, checkpoint=tmp_path)
    assert relative_error(exe(**inputs)[0], model(**inputs)[0]) < 1e-5
    assert all(tensor.is_meta for tensor in [*empty.parameters(), *empty.buffers()])


class Scaled(nn.Module):
    def __init__(self, device=None):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 2))
        self.register_buffer("scale", torch.full((2,), 3.0, device=device), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale


@pytest.fixture
def save(tmp_path):
    def write(tensors):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors"
        save_file(tensors, path)
        return path

    return write


def test_prefixes_and_narrower_floats(save):
    model, other = Scaled().bfloat16(), Scaled()
    exe = mf.torch.compile(
        on_meta(Scaled, "cpu"),
        X,
        param_shardings={"body.0.weight": MESH.shard("tp", None)},
        checkpoint=save(model.body.state_dict()),
    )
    assert relative_error(exe(X), model.float()(X)) < 1e-6
    exe.bind(save(other.state_dict(prefix="module.")))
    assert relative_error(exe(X), other(X)) < 1e-6
    with pytest.raises(mf.ArgumentError, match=r"lacks 'body\.1\.weight', 'body\.1\.bias'"):
        exe.bind(save(model.body[0].state_dict(prefix="body.0.")))
    assert relative_error(exe(X), other(X)) < 1e-6


def test_missing_values_are_named(save):
    saved = Scaled().state_dict()
    traced = mf.torch.trace(on_meta(Scaled))
    with pytest.raises(mf.ArgumentError, match=r"'body\.0\.weight'.*meta device needs one"):
        mf.torch.compile(traced, X)
    with pytest.raises(mf.ArgumentError, match=r"'scale'.*not persistent"):
        mf.torch.compile(traced, X, checkpoint=save(saved))
    with pytest.raises(mf.FileError, match="none of the module's tensors"):
        mf.torch.compile(traced, X, checkpoint=save({"other": X}))
    with pytest.raises(mf.ArgumentError, match=r"'body\.0\.bias' has the shape \(5,\)"):
        mf.torch.compile(traced, X, checkpoint=save(saved | {"body.0.bias": X}))


def test_a_checkpoint_is_not_completed_with_initial_values(save):
    saved = Scaled().state_dict()
    del saved["body.1.bias"]
    with pytest.raises(mf.ArgumentError, match=r"no values for 'body\.1\.bias'"):
        mf.torch.compile(Scaled(), X, checkpoint=save(saved))
