"""What the translation of a PyTorch graph keeps whole, where it says ops come from, and what it
refuses."""

import inspect
import pickle
import re

import pytest
import torch
import torch.nn.functional as F
from aten_cases import assigned, repeated, seen

import meshfuse as mf
from meshfuse.torch import aten

MESH = mf.Mesh({"dp": 2, "tp": 2})


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def translate(function, *inputs, shardings=(), strict=False):
    """The program for `function`, whose inputs are shapes or tensors. Mutated inputs are state."""
    inputs = tuple(torch.ones(x) if isinstance(x, tuple) else x for x in inputs)
    if strict:
        program = torch.export.export(Calls(function), inputs, strict=True)
    else:
        with aten.recording_lines():
            program = torch.export.export(Calls(function), inputs)
    program = aten.decompose(program)
    b, signature = mf.Builder(MESH), program.graph_signature
    mutated = list(signature.user_inputs_to_mutate.values())
    values = {
        name: (b.state if name in mutated else b.argument)(
            name, x.shape, aten.element_type(x.dtype), sharding
        )
        for name, x, sharding in zip(
            signature.user_inputs, inputs, [*shardings, *[None] * 9], strict=False
        )
    }
    for number, output in enumerate(aten.translate(program, b, list(values.values()))):
        if number < len(mutated):
            b.update(values[mutated[number]], output)
        else:
            b.result(output)
    return b


def communications(builder):
    return [each["kind"] for each in mf.compile(builder).report["communications"]]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_a_product_of_a_flattened_batch_moves_nothing():
    def conv1d(x, w, bias):
        return torch.addmm(bias, x.flatten(2).view(-1, 6), w).view(3, 5, 7)

    split = [MESH.shard("dp", "tp", None, None)]
    assert communications(translate(conv1d, (3, 5, 2, 3), (6, 7), (7,), shardings=split)) == []


@pytest.mark.parametrize("repeat", [lambda x: repeated(x, 3), lambda x: x.repeat_interleave(3, 1)])
def test_attention_sees_through_repeated_heads_and_a_causal_mask(repeat):
    def attend(query, key, value):
        return F.scaled_dot_product_attention(query, repeat(key), repeat(value), seen(4, 6, 2))

    split = [MESH.shard(None, None, None, None), *[MESH.shard("dp", "tp", None, None)] * 2]
    b = translate(attend, (3, 9, 4, 8), (3, 3, 6, 8), (3, 3, 6, 8), shardings=split)
    assert re.search(r"mf.attention %\d+, %\d+, %\d+ causal 2 .* tensor<3x6x3x8xf32>", b.text())
    assert communications(b) == []


def write_rows(cache, at, new):
    cache[torch.arange(2), :, at.expand(2)] = new[:, :, 0]


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, at, new: cache.index_copy_(2, at, new),
        lambda cache, at, new: cache.__setitem__((slice(None), slice(None), at), new),
        lambda cache, at, new: cache[:, :, 5:6].copy_(new),
        write_rows,
    ],
)
def test_a_cache_is_written_in_place(write):
    def step(cache, at, new):
        write(cache, at, new)
        return at + 1

    cache, split = torch.zeros(2, 3, 4096, 8), [MESH.shard(None, "tp", None, None)]
    b = translate(step, cache, torch.tensor([5]), (2, 3, 1, 8), shardings=split)
    whole = [line for line in b.text().splitlines() if " = mf." in line and "x4096x" in line]
    assert [re.search(r"mf\.(\w+)", line)[1] for line in whole] == ["scatter"]
    # The largest shard is two heads of three, and nothing else comes near its size.
    assert mf.compile(b).report["devices"][0]["peak_bytes"] < cache.nbytes * 2 / 3 + 4096


@pytest.mark.parametrize("strict", [False, True])
def test_constrain_pins_a_sharding(strict):
    whole = MESH.replicated(2)

    def pinned(x):
        return aten.constrain(x.exp(), whole).sin()

    x = torch.randn(5, 3)
    assert torch.equal(pinned(x), x.exp().sin())
    b = translate(pinned, x, shardings=[MESH.shard("tp", None)], strict=strict)
    assert mf.compile(b).results[0].sharding == whole


def test_constrain_checks_the_rank():
    with pytest.raises(mf.ShardingError, match="rank 1"):
        aten.constrain(torch.ones(3), MESH.replicated(2))


@pytest.mark.parametrize("strict", [False, True])
def test_ops_carry_the_innermost_line_of_the_model(strict):
    def model(x):
        y = F.gelu(x)
        with torch.no_grad():
            return y.cos()

    text = translate(model, (3,), strict=strict).text()
    for op in ("gelu", "cos"):
        name = re.search(rf"mf.{op} .* loc\((#\w+)\)", text)[1]
        assert f'{name} = loc("{__file__}":{line_of(model, op)}:0)' in text


def test_all_unsupported_ops_are_reported_at_once():
    def model(x):
        y = x.lgamma()
        y = F.dropout(y, 0.5)
        y = y.to(torch.uint8).float()
        y = y.sort().values
        return y[y > 0].sum()

    with pytest.raises(aten.UnsupportedOpsError) as caught:
        translate(model, (3,))
    assert isinstance(caught.value, mf.Error)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert str(caught.value).splitlines()[1:] == [
        f"  {__file__}:{line_of(model, text)}: aten.{message}"
        for text, message in {
            "lgamma": "lgamma.default",
            "dropout": "native_dropout.default: dropout in training cannot repeat PyTorch's "
            "random numbers; call eval()",
            "uint8": "_to_copy.default: the element type torch.uint8 is not supported",
            "sort": "sort.default",
            "y > 0": "index.Tensor: the shape of its result is not known until it runs",
        }.items()
    ]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.conv_transpose1d(x, x), "a transposed convolution"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1), "call eval"),
        (lambda x: assigned(x, x[0, 0] > 0, x[0]), "that a mask selects"),
        (lambda x: x * x.sum().item(), "_local_scalar_dense"),
        (lambda x: x.view(torch.int32), "view.dtype"),
        (lambda x: x.flatten().topk(100)[0], "a k from 1 to 64"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "cond"),
    ],
)
@pytest.mark.filterwarnings("ignore:You are calling torch.compile")
def test_what_would_not_be_right_is_refused(function, message):
    with pytest.raises(aten.UnsupportedOpsError, match=message):
        translate(function, (5, 5, 5))


def test_the_manual_lists_the_ops_that_have_translations(examples):
    manual = (examples.parent / "docs" / "torch-ops.md").read_text()
    for category, names in aten.supported_ops().items():
        assert f"| {category} | {', '.join(f'`{name}`' for name in names)} |" in manual
