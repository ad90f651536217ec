"""A workload in JAX."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from .definition import EPSILON, Tensor, Workload


@dataclass(frozen=True)
class JaxOps:
    attention_by: str

    def gelu(self, x: Tensor) -> Tensor:
        return jax.nn.gelu(x, approximate=True)

    def layer_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        normal = jax.nn.standardize(x.astype(jnp.float32), axis=-1, epsilon=EPSILON)
        return (normal * gain).astype(x.dtype)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        operands = [x.reshape(*x.shape[:2], heads, -1) for x in (q, k, v)]
        attended = jax.nn.dot_product_attention(*operands, implementation=self.attention_by)
        return attended.reshape(q.shape)

    def log_sum_exp(self, x: Tensor) -> Tensor:
        return jax.nn.logsumexp(x.astype(jnp.float32), axis=-1)


def function(workload: Workload, attention_by: str = "xla") -> Callable[..., Tensor]:
    """Takes an array for each argument. On a GPU, attention may be by "cudnn" instead."""
    ops = JaxOps(attention_by)
    return lambda *arguments: workload.body(ops, *arguments)
