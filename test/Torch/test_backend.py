"""The backend of torch.compile."""

import copy

import hf_models
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import meshfuse as mf
import meshfuse.torch
from meshfuse.torch import storage

MESH = mf.Mesh({"tp": 2})
ROWS, COLUMNS = MESH.shard("tp", None), MESH.shard(None, "tp")
X = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def copies(monkeypatch):
    """The sharding of each copy of a weight that is made on the devices."""
    made = []

    def distribute(tensor, sharding, target):
        made.append(sharding)
        return mf.distribute(tensor, sharding, target)

    monkeypatch.setattr(storage, "distribute", distribute)
    return made


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 7), nn.Linear(7, 4, bias=False)

    def forward(self, x):
        return self.down(mf.torch.constrain(self.up(x), COLUMNS).relu())


def sharded(module):
    options = {"param_shardings": {"up.weight": ROWS, "down.weight": COLUMNS}}
    return torch.compile(module, backend="meshfuse", options=options, fullgraph=True)


def test_weights_are_copied_once_for_all_calls_and_shapes(copies):
    module = Block()
    compiled = sharded(module)
    for x in (X, X, X[:2], torch.randn(5, 4), X):
        assert_close(compiled(x), module(x))
    assert sorted(copies, key=repr) == sorted([ROWS, MESH.shard("tp"), COLUMNS], key=repr)


def test_no_kind_of_write_leaves_a_weight_stale(copies):
    module = Block()
    compiled = sharded(module)
    compiled(X)
    view = torch.ones(4, 7).numpy()
    changes = [
        lambda: module.down.weight.mul_(2),
        lambda: module.down.weight.data[0, 0].add_(1),
        lambda: setattr(module.down.weight, "data", torch.randn(4, 7)),
        lambda: module.down.weight.detach().numpy().fill(0.5),
        lambda: setattr(module.down, "weight", nn.Parameter(torch.from_numpy(view))),
        lambda: view.fill(3),
    ]
    for change in changes:
        copies.clear()
        change()
        for _ in range(2):
            assert_close(compiled(X), module(X))
        assert copies == [COLUMNS]


def test_modules_that_share_a_graph_keep_their_own_weights(copies):
    modules = [Block(), Block()]
    for module in modules * 2:
        assert_close(sharded(module)(X), module(X))
    assert len(copies) == 6


def test_mutated_buffers_and_inputs_reach_pytorch():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x, scale):
            self.total.add_(x.sum(0) * scale)
            return x.mul_(2) + self.total

    module = Counter()
    eager = copy.deepcopy(module)
    compiled = torch.compile(module, backend="meshfuse", options={"in_shardings": {"x": COLUMNS}})
    x, y = X.clone(), X.clone()
    for scale in (1.5, 2.5, 3.5):
        assert_close(compiled(x, scale), eager(y, scale))
        assert_close((x, module.total), (y, eager.total))
        module.total[0] = eager.total[0] = 0


def test_backward_is_an_error():
    with torch.enable_grad():
        result = sharded(Block())(X)
        with pytest.raises(mf.Error, match="computes no gradients"):
            result.sum().backward()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh": MESH}, "'mesh' is not one of"),
        ({"param_shardings": {"w": ROWS}}, "'w' matches no"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        torch.compile(Block(), backend="meshfuse", options=options)(X)


def test_hugging_face_model_with_a_tied_alias(copies):
    model = hf_models.small("gpt2", num_hidden_layers=1)
    patterns = hf_models.tensor_parallel("gpt2", MESH) | {"lm_head.weight": ROWS}
    compiled = torch.compile(model, backend="meshfuse", options={"param_shardings": patterns})
    ids = torch.tensor([[3, 1, 4, 1, 5]])
    assert hf_models.relative_error(compiled(ids).logits, model(ids).logits) < 1e-5
    assert sum(sharding.dims == ROWS.dims for sharding in copies) == 3
