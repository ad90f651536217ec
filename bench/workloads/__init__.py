"""The speed suite: seven programs, each written once and run by meshfuse, PyTorch and JAX.

    workload = make("tp_mlp", CPU_SIZES, dtype="f32", devices=2)
    to_mlir(workload)                        # the program in the mf dialect
    workloads.in_torch.function(workload)    # takes a tensor for each of workload.arguments
    workloads.in_jax.function(workload)

Only the last two modules need their frameworks.
"""

from .definition import Argument, Workload
from .in_mlir import to_mlir
from .programs import CPU_SIZES, GPU_SIZES, NAMES, SMALL_SIZES, make

__all__ = [
    "CPU_SIZES",
    "GPU_SIZES",
    "NAMES",
    "SMALL_SIZES",
    "Argument",
    "Workload",
    "make",
    "to_mlir",
]
