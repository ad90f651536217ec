"""A Trainer's gradients are PyTorch's, also where they stop and at kinks, or it says why not."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from harness import gpt
from torch import nn
from torch.utils.checkpoint import checkpoint

import meshfuse as mf
import meshfuse.torch

SGD = mf.SGD(lr=0.1, weight_decay=0.1)
X = torch.linspace(-1, 2, 12).reshape(3, 4)
IDS = torch.tensor([0, 2, 2, 1])


def under_no_grad(function):
    return torch.no_grad()(function)


def with_grad_again(w):
    with torch.no_grad():
        stopped = w * 2
        with torch.enable_grad():
            return stopped * w.sin()


CASES = {
    "detach": lambda w: w * w.detach() + torch.detach(w.exp()),
    "data": lambda w: w * w.data,
    "no_grad": lambda w: w * under_no_grad(lambda: w.T.exp().T + w.cos())(),
    "no_conversion": lambda w: under_no_grad(w.float)() * 2,
    "enable_grad": with_grad_again,
    "constrain": lambda w: mf.torch.constrain(w * w, mf.Mesh({"x": 2}).shard("x", None)),
    "checkpoint": lambda w: checkpoint(torch.sin, w * 2, use_reentrant=False),
    "padding": lambda w: F.embedding(IDS[:3], w, padding_idx=2),
    "ignored": lambda w: F.cross_entropy(w.T, IDS, ignore_index=1, label_smoothing=0.1),
    "softmaxes": lambda w: w.softmax(0) + w.log_softmax(1) + w.logsumexp(0),
    "xlogy": lambda w: torch.xlogy(w, w + 3),
    "saturated": lambda w: F.binary_cross_entropy(
        (w * 60).sigmoid(), (X > 0).float(), reduction="none"
    ),
    "chances": lambda w: F.binary_cross_entropy(w.sigmoid(), w.cos() ** 2, X.abs()),
    "unchosen": lambda w: F.celu(w * 100, 0.5) + torch.sinc(w),
    "hard": lambda w: F.hardswish(w * 3) + F.hardsigmoid(w * 3),
    "relu": F.relu,
    "clamp": lambda w: w.clamp(0, 1) + 2 * F.hardtanh(w) + 4 * F.relu6(w * 3),
    "maximum": lambda w: torch.maximum(w, w.flip(0)) + torch.fmax(w, w.flip(1)) + w.abs(),
    "max": lambda w: w.max(0).values + 2 * w.amax(0) + 4 * w.min(0).values + w.max(),
    "pool": lambda w: F.max_pool2d(w[None], 2, 1),
    "norm": lambda w: (w - w[0]).norm(dim=1) + (w - w[0]).std(1) + (w - w[0]).norm(3, dim=1),
    "sparse_norm": lambda w: w.norm(0.5, dim=1) + w.norm(0.3, dim=1),
    "large": lambda w: F.softplus(w * 100) + F.elu(w * 100) + w.asinh(),
    "attention": lambda w: F.scaled_dot_product_attention(
        w[None], w[None], w[None], torch.ones(3, 3).tril(-1) > 0, dropout_p=1e-12
    ),
}


class Losses(nn.Module):
    """A weighted sum of functions, each of a parameter with zeros and ties."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        start = torch.tensor([[0.0, 1, -1, 2], [0, 1, 1, 2], [-2, 0.5, -1, 0]])
        self.w = nn.ParameterDict({name: nn.Parameter(start.clone()) for name in functions})

    def forward(self, x):
        results = [function(self.w[name]).flatten() for name, function in self.functions.items()]
        return sum((y * (x.flatten()[: len(y)] + 2)).sum() for y in results)


@pytest.fixture(scope="module")
def gradients():
    module = Losses(CASES)
    trainer = mf.torch.Trainer(module, X, optimizer=SGD)
    trainer.accumulate(X)
    module(X).backward()
    return trainer.gradients(), module


@pytest.mark.parametrize("name", CASES)
def test_gradients_are_pytorchs(gradients, name):
    got, module = gradients
    torch.testing.assert_close(got[f"w.{name}"], module.w[name].grad, rtol=1e-4, atol=1e-5)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.unused, self.stopped = (nn.Linear(4, 4) for _ in range(3))
        self.layer, self.norm = nn.Linear(4, 4, bias=False), nn.BatchNorm1d(4)
        self.frozen.requires_grad_(False)

    def forward(self, x, *, scale):
        y = self.norm(self.layer(self.frozen(x))) * self.stopped(x).detach()
        return {"outputs": y, "loss": y.square().mean() * scale}


def test_frozen_parameters_buffers_and_modes(tmp_path):
    torch.manual_seed(0)
    module, batches = Mixed(), torch.randn(4, 6, 4)
    twin = copy.deepcopy(module)
    trainer = mf.torch.Trainer(module, batches[0], {"scale": 2}, optimizer=SGD, no_decay="norm.*")
    others = [x for name, x in twin.named_parameters() if not name.startswith("norm")]
    groups = [{"params": others}, {"params": twin.norm.parameters(), "weight_decay": 0}]
    optimizer = gpt.torch_optimizer(SGD, groups)
    for step, x in enumerate(batches):
        for each in (module, twin):
            each.norm.train(step % 2 == 0)
        optimizer.zero_grad()
        loss = twin(x, scale=2)["loss"]
        loss.backward()
        optimizer.step()
        assert trainer.step(x, scale=2) == pytest.approx(loss.item(), 1e-4)
        if step == 0:
            trainer.save(tmp_path)
            trainer.load(tmp_path)
    gpt.assert_same_tensors(trainer.state_dict(), twin.state_dict())
    module.frozen.requires_grad_(True)
    with pytest.raises(mf.ArgumentError, match="cannot be frozen or unfrozen"):
        trainer.step(batches[0], scale=2)


class Noise(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.ones(5, 64, 64))

    def forward(self, x):
        draws = [F.dropout(x, 0.25), F.dropout(x, 0.25), torch.rand_like(x), torch.randn(x.shape)]
        return (self.w * torch.stack([*draws, torch.bernoulli(x * 0.3)])).sum()


def test_random_numbers_have_their_distributions():
    x = torch.ones(64, 64)
    trainer = mf.torch.Trainer(Noise(), x, optimizer=SGD)
    trainer.accumulate(x)
    draws = trainer.gradients()["w"].flatten(1)
    assert draws[0].unique().tolist() == pytest.approx([0, 4 / 3])
    assert draws.mean(1).tolist() == pytest.approx([1, 1, 0.5, 0, 0.3], abs=0.05)
    assert draws.var(1).tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 12, 1, 0.21], 0.1)
    assert (draws.corrcoef() - torch.eye(5)).abs().max() < 0.06


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def hooked(w):
    y = w * 2
    y.register_hook(torch.neg)
    return y


def read_after_change(w):
    y = w * 2
    stale = y.detach()
    y += 1
    return stale * y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Reverse.apply, "the custom autograd function Reverse cannot"),
        (hooked, r"test_trainer_autograd.py:\d+: a hook on a tensor"),
        (lambda w: w * under_no_grad(w.clamp_)(0, 1), "a change in place"),
        (lambda w: w * w.data.mul_(2), "a change in place"),
        (read_after_change, "whose original is changed"),
        (lambda w: F.embedding(IDS[:3], w, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda w: w.detach(), "depends on no parameter"),
    ],
)
def test_what_would_differ_is_refused(function, message):
    with pytest.raises(mf.Error, match=message):
        mf.torch.Trainer(Losses({"a": function}), X, optimizer=SGD)


def test_backward_hooks_are_refused():
    module = Losses({"a": torch.sin})
    with module.register_full_backward_hook(print), pytest.raises(mf.Error, match="backward hook"):
        mf.torch.Trainer(module, X, optimizer=SGD)
    with module.w["a"].register_hook(print), pytest.raises(mf.Error, match=r"hook on 'w\.a'"):
        mf.torch.Trainer(module, X, optimizer=SGD)


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.w, self.signed = nn.Parameter(X.clone()), nn.Parameter(X.clone())
        self.beta, self.growth = 1.0, 0

    def forward(self, x):
        self.beta += self.growth
        return (self.beta * self.w * self.signed.sign() * x).sum()


def test_python_numbers_are_followed_and_a_zero_gradient_decays():
    module = Annealed()
    trainer = mf.torch.Trainer(module, X, optimizer=SGD)
    module.beta = 0.25
    gpt.assert_trains_alike(trainer, [(X,)] * 2, gpt.train_in_torch(module, SGD, [(X,)] * 2))
    module.growth = 1
    with pytest.raises(mf.CompileError, match="a call changes 'beta'"):
        trainer.step(X)


def test_parameters_that_overlap_are_refused():
    module = Annealed()
    module.signed = nn.Parameter(module.w.data[0])
    with pytest.raises(mf.CompileError, match="training changes 'w', which shares memory with"):
        mf.torch.Trainer(module, X, optimizer=SGD)


@pytest.mark.parametrize("wrong", [{"no_decay": None}, {"batch_dims": {0: 1}}])
def test_names_must_be_strings(wrong):
    with pytest.raises(mf.ArgumentError, match=next(iter(wrong))):
        mf.torch.Trainer(Annealed(), X, optimizer=SGD, **wrong)


def test_buffers_may_have_the_names_of_results():
    class Logged(nn.Linear):
        def __init__(self):
            super().__init__(4, 2)
            self.loss, self.gradient_norm = nn.Buffer(torch.ones(())), nn.Buffer(torch.ones(()))

        def forward(self, x):
            loss = super().forward(x).square().mean()
            self.loss += loss.detach()
            self.gradient_norm += 1
            return loss

    torch.manual_seed(0)
    module = Logged()
    trainer = mf.torch.Trainer(module, X, optimizer=SGD)
    gpt.assert_trains_alike(trainer, [(X,)] * 2, gpt.train_in_torch(module, SGD, [(X,)] * 2))
    assert trainer.gradient_norm is None


class Shifted(nn.Module):
    """As a language model does, it leaves out its first label, and ignores its last row."""

    def __init__(self):
        super().__init__()
        self.scores = nn.Parameter(X.clone())

    def forward(self, labels):
        return F.cross_entropy(self.scores, F.pad(labels, (0, 1), value=-100)[1:], reduction="sum")


def test_labels_out_of_range_are_refused_or_on_the_devices_add_nothing():
    module, good = Shifted(), torch.tensor([9, 3, -100])
    trainer = mf.torch.Trainer(module, good, optimizer=SGD)
    loss = module(good)
    loss.backward()
    for label in (4, -1, 2**32 + 3, 3 - 2**32):
        bad = torch.tensor([0, 3, label])
        for given in (bad, bad.numpy()):
            with pytest.raises(mf.ArgumentError, match=rf"py:\d+: the label {label} .* 0 to 3 "):
                trainer.step(given)
        array = mf.distribute(bad, mf.Mesh({}).replicated(1))
        assert trainer.accumulate(array) == pytest.approx(loss.item(), 1e-5)
        torch.testing.assert_close(trainer.gradients()["scores"], module.scores.grad)
        trainer.zero_grad()
    assert trainer.steps == 0
    assert trainer.step(good) == pytest.approx(loss.item(), 1e-5)


@pytest.mark.parametrize("shape", [(1, 3, 4), (3, 1, 4)], ids=["queries", "heads"])
def test_micro_batches_of_rows_that_attend_to_the_same_keys(shape):
    class Memory(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.slots = nn.Parameter(X[0].clone()), nn.Parameter(X.T.reshape(1, 3, 4))

        def forward(self, x):
            query = (x * self.gain).reshape(shape)
            return F.scaled_dot_product_attention(query, self.slots, self.slots).square().mean()

    module = Memory()
    trainer = mf.torch.Trainer(module, X, optimizer=SGD, microbatches=2)
    gpt.assert_trains_alike(trainer, [(X,)] * 2, gpt.train_in_torch(module, SGD, [(X,)] * 2))


def test_the_result_must_be_a_loss():
    with pytest.raises(mf.ArgumentError, match=r"returns torch.float32 of the shape \(3, 2\)"):
        mf.torch.Trainer(nn.Linear(4, 2), X, optimizer=SGD)


def test_stage_names_are_whole_components():
    class Chain(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
            self.layers = nn.ModuleDict({name: nn.Linear(4, 4) for name in ("1", "10")})

        def forward(self, x):
            for layer in (*self.first, self.layers["1"]):
                x = layer(x).tanh()
            return F.linear(x, self.layers["10"].weight).square().mean()

    module, meshes = Chain(), gpt.meshes(3)
    stages = list(zip(["first", ["layers.1"], ["layers.10"]], meshes, strict=True))
    trainer = mf.torch.Trainer(module, X, optimizer=SGD, stages=stages, microbatches=3)
    homes = {x.name: x.sharding.mesh for x in trainer.executable.arguments}
    assert [homes[f"{name}.weight"] for name in ("first.1", "layers.1", "layers.10")] == meshes
    gpt.assert_trains_alike(trainer, [(X,)] * 2, gpt.train_in_torch(module, SGD, [(X,)] * 2))


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param(lambda y: y.square().mean().sqrt(), id="root of a mean"),
        pytest.param(lambda y: (y * (y > 0)).sum() / (y > 0).sum(), id="mask from the output"),
        pytest.param(lambda y: (mean := y.exp().mean()) * mean, id="square"),
    ],
)
@pytest.mark.parametrize("options", [{"schedule": "zb-h1"}, {"zero": 2, "clip_norm": 0.1}])
def test_micro_batches_of_a_loss_whose_slope_needs_the_whole_batch(loss, options):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 6), nn.Linear(6, 5)

        def forward(self, x):
            return loss(self.second(self.first(x).tanh()))

    torch.manual_seed(0)
    module, data = Model(), [(torch.randn(8, 4),) for _ in range(3)]
    stages = list(zip(["first", "second"], gpt.meshes(2, dp=2), strict=True))
    trainer = mf.torch.Trainer(
        module, data[0], optimizer=SGD, stages=stages, microbatches=3, **options
    )
    expected = gpt.train_in_torch(module, SGD, data, options.get("clip_norm"))
    gpt.assert_trains_alike(trainer, data, expected)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_optimizers_have_pytorchs_defaults_and_check_their_numbers(name):
    ours, theirs = getattr(mf, name), getattr(torch.optim, name)([nn.Parameter(X)])
    assert vars(ours()).items() <= theirs.defaults.items()
    for bad in (-1, math.inf, math.nan, "0.1"):
        with pytest.raises(mf.ArgumentError, match="weight_decay must be"):
            ours(weight_decay=bad)
