"""meshfuse compiles tensor programs for meshes of devices, and runs them. See docs/python.md."""

from .array import Array, Checkpoint, distribute
from .builder import Builder, Value, ops
from .errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    Error,
    FileError,
    RunError,
    ShardingError,
)
from .executable import Executable, TensorInfo, compile, load
from .mesh import Mesh, Sharding
from .platform import Platform

__all__ = [
    "ArgumentError",
    "Array",
    "Builder",
    "Checkpoint",
    "CompileError",
    "CompileWarning",
    "Error",
    "Executable",
    "FileError",
    "Mesh",
    "Platform",
    "RunError",
    "Sharding",
    "ShardingError",
    "TensorInfo",
    "Value",
    "compile",
    "distribute",
    "load",
    "ops",
]
