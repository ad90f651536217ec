"""The optimisers of training. They mean what PyTorch's do, and have the same defaults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from .checks import check_amount
from .errors import ArgumentError


@dataclass(frozen=True)
class SGD:
    """Stochastic gradient descent, as `torch.optim.SGD`."""

    lr: float = 1e-3
    momentum: float = 0
    weight_decay: float = 0
    nesterov: bool = False

    def __post_init__(self) -> None:
        check_amount("lr", self.lr)
        self.settings()
        if self.nesterov and not self.momentum:
            raise ArgumentError("nesterov needs a momentum")

    def settings(self) -> dict[str, str | float | bool]:
        """Its entries of `mf.training`. The learning rate is an input of the program instead."""
        return {
            "optimizer": "sgd",
            "momentum": check_amount("momentum", self.momentum),
            "nesterov": bool(self.nesterov),
            "weight_decay": check_amount("weight_decay", self.weight_decay),
        }


@dataclass(frozen=True)
class AdamW:
    """Adam with decoupled weight decay, as `torch.optim.AdamW`."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        check_amount("lr", self.lr)
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise ArgumentError(f"betas must be two numbers, not {self.betas!r}")
        self.settings()

    def settings(self) -> dict[str, str | float | bool]:
        """Its entries of `mf.training`. The learning rate is an input of the program instead."""
        return {
            "optimizer": "adamw",
            "beta1": check_amount("betas[0]", self.betas[0], 1),
            "beta2": check_amount("betas[1]", self.betas[1], 1),
            "eps": check_amount("eps", self.eps),
            "weight_decay": check_amount("weight_decay", self.weight_decay),
        }


Optimizer: TypeAlias = SGD | AdamW
