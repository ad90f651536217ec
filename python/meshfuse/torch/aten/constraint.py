"""Pins the sharding of an intermediate tensor from inside a model."""

from __future__ import annotations

import json

import torch

from ...builder import Value
from ...errors import ShardingError
from ...mesh import Mesh, Sharding
from .registry import Call, translates


def constrain(tensor: torch.Tensor, sharding: Sharding) -> torch.Tensor:
    """`tensor`, which has this sharding when meshfuse compiles the model.

    Eager PyTorch gets `tensor` itself.
    """
    if not isinstance(sharding, Sharding) or sharding.rank != tensor.dim():
        raise ShardingError(f"a tensor of rank {tensor.dim()} cannot have the sharding {sharding}")
    if not torch.compiler.is_compiling():
        return tensor
    mesh = sharding.mesh
    fields = (sharding.dims, sharding.units, sharding.partial, sharding.reduction)
    result: torch.Tensor = _constrain(tensor, _encode(mesh.axes, mesh.devices, *fields))
    return result


@torch.compiler.assume_constant_result
def _encode(*fields: object) -> str:
    """An op's arguments are plain data, so the sharding travels as text."""
    return json.dumps(fields)


@torch.library.custom_op("meshfuse::constrain", mutates_args=())
def _constrain(tensor: torch.Tensor, sharding: str) -> torch.Tensor:
    return tensor.clone()


_constrain.register_fake(lambda tensor, sharding: torch.empty_like(tensor))
_constrain.register_autograd(lambda context, gradient: (gradient, None))


@translates("meshfuse::constrain")
def _translate(call: Call, x: Value, text: str) -> Value:
    axes, devices, dims, units, partial, reduction = json.loads(text)
    mesh = Mesh(axes, devices)
    return x.constrain(mesh.shard(*dims, units=units, partial=partial, reduction=reduction))
