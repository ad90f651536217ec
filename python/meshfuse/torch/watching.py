"""Notices every write to a torch tensor, so that a copy of it on the devices is never stale.

A tensor's version counter misses writes through `.data` and NumPy. But PyTorch can mark memory as
copy-on-write, and any later write clears that mark; with a single owner it copies nothing. Memory
that takes no mark, such as a mapped file's, is summed up instead.
"""

import zlib
from collections.abc import Hashable

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .names import identity


class Watcher:
    def __init__(self) -> None:
        self._writes = WeakIdKeyDictionary()

    def fingerprint(self, tensor: torch.Tensor) -> Hashable:
        """A value that differs from the last one if the contents of `tensor` may."""
        storage = tensor.untyped_storage()
        if storage not in self._writes or not torch._C._is_cow_tensor(tensor):
            if not _mark(tensor):
                return identity(tensor), _checksum(tensor)
            self._writes[storage] = object()
        return identity(tensor), self._writes[storage]


def _mark(tensor: torch.Tensor) -> bool:
    # Memory that cannot be resized is shared with NumPy or a file, which would not clear the mark.
    if not tensor.untyped_storage().resizable() or tensor.is_shared():
        return False
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return False
    return True


def _checksum(tensor: torch.Tensor) -> int:
    return zlib.crc32(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
