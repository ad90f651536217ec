"""Four Hugging Face models, small or pretrained, with the patterns that make them tensor-parallel.

As a program, it prints each model's relative error to eager PyTorch on each mesh, as JSON lines:

    python test/Torch/hf_models.py --pretrained --targets cpu
"""

import argparse
import json
from typing import NamedTuple

import torch
import transformers as hf
from torch.utils import _pytree as pytree

import meshfuse as mf
import meshfuse.torch

MESHES = {
    "2": mf.Mesh({"tp": 2}),
    "3": mf.Mesh({"tp": 3}),
    "2x2": mf.Mesh({"dp": 2, "tp": 2}),
}


class Model(NamedTuple):
    kind: str
    pretrained: str
    small: dict
    by_rows: list[str]
    by_columns: list[str]


_SIZES = {"num_hidden_layers": 2, "hidden_size": 40, "num_attention_heads": 5}
_TEXT = {**_SIZES, "vocab_size": 61, "bos_token_id": 1, "eos_token_id": 2}
# No number of heads divides by both 2 and 3.
MODELS = {
    "gpt2": Model(
        "GPT2LMHeadModel",
        "openai-community/gpt2",
        {**_TEXT, "n_positions": 64},
        ["*.c_proj.weight"],
        ["*.c_attn.weight", "*.c_fc.weight"],
    ),
    "bert": Model(
        "BertModel",
        "google-bert/bert-base-uncased",
        {**_TEXT, "intermediate_size": 50},
        ["*.query.weight", "*.key.weight", "*.value.weight", "*.intermediate.dense.weight"],
        ["*.output.dense.weight"],
    ),
    "vit": Model(
        "ViTForImageClassification",
        "google/vit-base-patch16-224",
        {**_SIZES, "intermediate_size": 50, "image_size": 12, "patch_size": 4, "num_labels": 7},
        ["*.[qkv]_proj.weight", "*.fc1.weight"],
        ["*.o_proj.weight", "*.fc2.weight"],
    ),
    "llama": Model(
        "LlamaForCausalLM",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        _TEXT
        | {"hidden_size": 72, "num_attention_heads": 9, "num_key_value_heads": 3}
        | {"intermediate_size": 50, "tie_word_embeddings": True},
        ["*.[qkv]_proj.weight", "*.gate_proj.weight", "*.up_proj.weight"],
        ["*.o_proj.weight", "*.down_proj.weight"],
    ),
}


def small(name, **changes):
    """A small model whose every parameter is random, biases and norms included."""
    torch.manual_seed(0)
    kind = getattr(hf, MODELS[name].kind)
    model = kind(kind.config_class(**MODELS[name].small | changes))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


def pretrained(name):
    kind = getattr(hf, MODELS[name].kind)
    return kind.from_pretrained(MODELS[name].pretrained, dtype=torch.float32).eval()


def tensor_parallel(name, mesh):
    rows = dict.fromkeys(MODELS[name].by_rows, mesh.shard("tp", None))
    return rows | dict.fromkeys(MODELS[name].by_columns, mesh.shard(None, "tp"))


def make_inputs(name, config):
    """A batch of two; BERT's second sequence is padded."""
    torch.manual_seed(1)
    if name == "vit":
        return {"pixel_values": torch.randn(2, 3, config.image_size, config.image_size)}
    inputs = {"input_ids": torch.randint(config.vocab_size, (2, 11))}
    if name == "bert":
        inputs["attention_mask"] = (torch.arange(11) < torch.tensor([[11], [7]])).long()
    return inputs


def relative_error(got, want):
    """The largest among the tensors of a nested value."""
    pairs = zip(pytree.tree_leaves(mf.torch.to_torch(got)), pytree.tree_leaves(want), strict=True)
    errors = []
    for a, b in pairs:
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        errors.append((a.double() - b.double()).norm() / b.double().norm())
    return torch.stack(errors).max().item()


def compare(name, model, targets):
    """Exports `model` once, and runs it on each mesh of each target."""
    inputs = make_inputs(name, model.config)
    with torch.no_grad():
        want = model(**inputs, **{"use_cache": False} if name in ("gpt2", "llama") else {})
    traced = mf.torch.trace(model)
    for target in targets:
        for label, mesh in MESHES.items():
            batch = "dp" if "dp" in mesh.axes else None
            exe = mf.torch.compile(
                traced,
                inputs,
                in_shardings=[mesh.shard(batch, *[None] * (x.dim() - 1)) for x in inputs.values()],
                param_shardings=tensor_parallel(name, mesh),
                target=target,
            )
            got = exe(**inputs)
            assert type(got) is type(want)
            yield {
                "model": name,
                "target": target,
                "mesh": label,
                "error": relative_error(got, want),
                "layers": model.config.num_hidden_layers,
                "communications": [step["kind"] for step in exe.report["communications"]],
                "bind_communications": len(exe.report["bind"]["communications"]),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--targets", nargs="+", choices=["cpu", "cuda"], default=["cpu"])
    options = parser.parse_args()
    for name in options.models:
        model = pretrained(name) if options.pretrained else small(name)
        for result in compare(name, model, options.targets):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
