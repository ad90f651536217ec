"""Imports the native half of the package, or says what that lacks."""

import os

from .errors import FileError

try:
    from . import _core as core
except ImportError as error:
    if "libMLIR" in str(error) or "libLLVM" in str(error):
        remedy = "install MLIR 22 (on Debian: apt-get install libmlir-22 libllvm22)"
    else:
        remedy = "in a checkout, run ./dev build"
    raise ImportError(f"meshfuse cannot load its native module ({error}); {remedy}") from error

__all__ = ["core", "native_path"]


def native_path(path: str | os.PathLike[str]) -> str:
    """`path` as the native half takes it: in UTF-8, and without a null, at which it would end."""
    text = os.fsdecode(path)
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise FileError(f"{text!r}: a path must be UTF-8, without a null character")
    return text
