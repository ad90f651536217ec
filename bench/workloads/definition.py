"""What a workload is, apart from any framework."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import ml_dtypes
import numpy as np

#: A framework's tensor. It has `@`, and `+` and `*` that broadcast along leading dimensions.
Tensor = Any
Array = np.ndarray[Any, Any]

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
EPSILON = 1e-5


class Ops(Protocol):
    """What workloads need beyond operators. Each framework does these in its own best way."""

    def gelu(self, x: Tensor) -> Tensor:
        """The tanh form."""

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        """Over the last dimension, computed in f32."""

    def attention(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        """Unmasked. All tensors are [batch, tokens, heads * depth]."""

    def log_sum_exp(self, x: Tensor) -> Tensor:
        """Over the last dimension, computed and returned in f32."""


@dataclass(frozen=True)
class Argument:
    name: str
    shape: tuple[int, ...]
    #: The dimension that the mesh's one axis splits, or None if every device holds it all.
    split: int | None = None
    is_weight: bool = False
    #: The standard deviation of its random elements.
    deviation: float = 1.0


@dataclass(frozen=True)
class Result:
    shape: tuple[int, ...]
    split: int | None = None
    #: Where it is not that of the arguments.
    dtype: str | None = None


@dataclass(frozen=True)
class Program:
    arguments: list[Argument]
    result: Result
    #: Takes an `Ops`, and then a tensor for each argument.
    body: Callable[..., Tensor]
    #: Those of matrix products, counting a multiply-add as two.
    flops: int
    limit: Literal["arithmetic", "memory", "latency"]


@dataclass(frozen=True)
class Workload(Program):
    name: str
    dtype: str
    devices: int

    @property
    def result_dtype(self) -> str:
        return self.result.dtype or self.dtype

    @property
    def least_bytes(self) -> int:
        """Each argument read once, and the result written once."""
        read = sum(math.prod(argument.shape) for argument in self.arguments)
        written = math.prod(self.result.shape)
        return (
            read * NUMPY_TYPES[self.dtype].itemsize
            + written * NUMPY_TYPES[self.result_dtype].itemsize
        )

    def random_argument(self, index: int, seed: int = 0) -> Array:
        """Whole, and uniform around 0."""
        argument = self.arguments[index]
        values = np.random.default_rng([seed, index]).random(argument.shape, np.float32)
        values -= 0.5
        values *= argument.deviation * math.sqrt(12)
        return values.astype(NUMPY_TYPES[self.dtype], copy=False)
