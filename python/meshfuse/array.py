"""Tensors that live on devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import host
from .dtypes import DTYPES, ir_name
from .errors import ArgumentError, RunError, ShardingError
from .host import TensorLike
from .layout import Layout, describe_type
from .mesh import Sharding
from .native import core
from .platform import Platform, Target, platform_of

__all__ = ["Array", "Shard", "TensorLike", "distribute", "zeros"]

_LEGACY_DEFAULT_STREAM = 1
_HOST = (host.DLPACK_CPU, 0)


class Array:
    """A tensor whose shards stay on their devices, and outlive the executable that made them.

    Arrays come from `distribute`, `zeros`, `Array.from_shards` and executables.
    """

    __slots__ = ("__weakref__", "_handle", "_layout", "_platform")

    def __init__(self, handle: core.Array, layout: Layout, platform: Platform) -> None:
        self._handle = handle
        self._layout = layout
        self._platform = platform

    @staticmethod
    def from_shards(
        shards: Mapping[int, TensorLike],
        shape: Sequence[int],
        sharding: Sharding,
        target: Target = "cpu",
        *,
        dtype: DTypeLike | None = None,
        stream: int = _LEGACY_DEFAULT_STREAM,
    ) -> Array:
        """An Array from the shard of each device of the mesh that this process drives.

        Replicas must be equal. `dtype` is needed only where a process has no shard. Shards on the
        host are copied. DLPack tensors on GPUs are used where they are, once their library has
        made them ready on the CUDA `stream`.
        """
        if not isinstance(shards, Mapping):
            raise ArgumentError(f"shards are a dict by device, not a {type(shards).__name__}")
        platform = platform_of(target)
        if any(host.gpu_of(shard) is not None for shard in shards.values()):
            return _wrap_gpu_shards(shards, shape, sharding, platform, dtype, stream)
        wanted = None if dtype is None else DTYPES[ir_name(dtype)]
        tensors = {device: host.to_numpy(shard, wanted) for device, shard in shards.items()}
        layout = _layout_of_shards(tensors, shape, sharding, platform, dtype)
        native = {device: host.as_native(tensor) for device, tensor in tensors.items()}
        return Array(
            core.Array.from_shards(platform._start(), layout.handle, native), layout, platform
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole tensor."""
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype:
        """NumPy's type of the elements; bf16 is `ml_dtypes.bfloat16`."""
        return self._layout.dtype

    @property
    def sharding(self) -> Sharding:
        return self._layout.sharding

    @property
    def platform(self) -> Platform:
        return self._platform

    @property
    def devices(self) -> list[int]:
        """The devices of the mesh that this process drives."""
        return self._handle.devices

    @property
    def donated(self) -> bool:
        """Whether a run has taken this Array's memory, so that it has no contents any more."""
        return self._handle.donated

    @property
    def shards(self) -> dict[int, NDArray[Any]]:
        """A copy of the shard on each of this process's devices."""
        return {device: self._read(device) for device in self.devices}

    def shard(self, device: int) -> Shard:
        """The shard on `device` itself, for `torch.from_dlpack` and the like."""
        if device not in self.devices:
            raise ArgumentError(f"this process has shards on {self.devices}, not on {device!r}")
        return Shard(self, device)

    def numpy(self) -> NDArray[Any]:
        """A copy of the whole tensor, with any pending reduction done.

        Under mpirun all processes call this together, unless each of them holds the whole tensor.
        """
        if (device := self._whole_holder()) is not None:
            return self._read(device)
        return host.from_native(self._usable().assemble())

    def wait(self) -> Array:
        """Blocks until the contents are ready, which they are once a call has returned."""
        self._usable()
        return self

    def reshard(self, sharding: Sharding) -> Array:
        """The same tensor with another sharding, on any mesh. Only what must move does."""
        from .compiler import compile_reshard

        wanted = Layout.create(self.shape, self.dtype, sharding)
        result: Array = compile_reshard(self._layout, wanted, self._platform)(self)
        return result

    def assign(self, value: TensorLike) -> None:
        """Overwrites the contents in place, with a tensor or a number: `cache.assign(0)`.

        No run may use the Array meanwhile. A weight must be bound again afterwards.
        """
        tensor = host.to_numpy(value.numpy() if isinstance(value, Array) else value, self.dtype)
        if tensor.ndim == 0:
            tensor = np.broadcast_to(tensor, self.shape)
        elif hasattr(value, "__dlpack__") and self._overlaps(tensor):
            tensor = tensor.copy()
        host.check_type("the value", tensor, self.shape, self.dtype)
        self._usable().assign(host.as_native(tensor))

    def picture(self) -> str:
        """A drawing of which device holds what."""
        return self.sharding.picture(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("an Array becomes an ndarray only as a copy; see Array.shard")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._whole_holder()
        return _HOST if device is None else self.shard(device).__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        """The whole tensor: a shard itself if one holds it all, or else a copy on the host."""
        device, wanted = self._whole_holder(), options.get("dl_device")
        to_host = self._platform.target != "cpu" and wanted == _HOST
        if device is not None and not to_host and not options.get("copy"):
            return self.shard(device).__dlpack__(**options)
        if options.get("copy") is False:
            raise BufferError("this Array must be assembled on the host, which is a copy")
        if wanted not in (None, _HOST):
            raise BufferError(f"an Array is copied only to the host, not to the device {wanted}")
        element = core.ElementType[ir_name(self.dtype)]
        return _capsule(core.lend_to_dlpack(host.as_native(self.numpy()), element), options)

    def __repr__(self) -> str:
        return f"Array({describe_type(self.shape, self.dtype)}, {self.sharding}, {self._platform})"

    def _usable(self) -> core.Array:
        self._platform._refuse_if_inherited()
        if self.donated:
            raise RunError(f"{self} was donated to a run, and has no contents any more")
        return self._handle

    def _read(self, device: int) -> NDArray[Any]:
        return host.from_native(self._usable().read_shard(device))

    def _whole_holder(self) -> int | None:
        """A local device with the whole tensor, provided that every process has such a device."""
        holders, processes = self._layout.whole_holders, self._platform.process_count
        if len({device % processes for device in holders}) < processes:
            return None
        return next(filter(self._platform.is_local, holders))

    def _overlaps(self, tensor: NDArray[Any]) -> bool:
        return self._platform.target == "cpu" and any(
            np.may_share_memory(tensor, host.to_numpy(self.shard(device)))
            for device in self.devices
        )


class Shard:
    """One device's part of an Array, which DLPack lends without a copy.

    The borrower keeps the memory alive. It sees what later runs write to state, and what it writes
    reaches this device alone, not its replicas.
    """

    def __init__(self, array: Array, device: int) -> None:
        self._array = array
        self._device = device
        self._gpu = array.platform._start().gpu_of(device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST if self._gpu is None else (host.DLPACK_CUDA, self._gpu)

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("a shard is lent only where it is; Array.shards gives copies")
        return _capsule(self._array._usable().lend_shard(self._device, self._gpu), options)


def _capsule(tensor: Any, options: dict[str, Any]) -> Any:
    """Runs are complete when they return, so the consumer's stream has nothing to wait for."""
    return tensor.__dlpack__(max_version=options.get("max_version"))


def _layout_of_shards(
    shards: Mapping[int, Any],
    shape: Sequence[int],
    sharding: Sharding,
    platform: Platform,
    dtype: DTypeLike | None,
) -> Layout:
    """Checks the devices of `shards`, and the `shape` and `dtype` of each."""
    if dtype is None and not shards:
        raise ArgumentError("without any shard, from_shards needs a dtype")
    element = next(iter(shards.values())).dtype if dtype is None else dtype
    layout = Layout.create(shape, element, sharding)
    local = list(filter(platform.is_local, sharding.mesh.devices))
    if set(shards) != set(local):
        raise ShardingError(f"this process needs the shards of {local}, but got {list(shards)}")
    for device, shard in shards.items():
        host.check_type(
            f"the shard of device {device}", shard, layout.shape_on(device), layout.dtype
        )
    return layout


def _wrap_gpu_shards(
    shards: Mapping[int, TensorLike],
    shape: Sequence[int],
    sharding: Sharding,
    platform: Platform,
    dtype: DTypeLike | None,
    stream: int,
) -> Array:
    if platform.target != "cuda":
        raise ArgumentError('shards on GPUs need the target "cuda"')
    types = {}
    for device, shard in shards.items():
        if host.gpu_of(shard) is None:
            raise ArgumentError(f"the shard of device {device} is on the host, but others are not")
        element, sizes = core.describe_memory(host.export(shard, stream=stream))
        if element is None:
            raise ArgumentError(f"meshfuse lacks the element type of the shard of device {device}")
        types[device] = np.broadcast_to(np.zeros((), DTYPES[element.name]), sizes)
    layout = _layout_of_shards(types, shape, sharding, platform, dtype)
    devices = platform._start()
    for device, shard in shards.items():
        if (gpu := devices.gpu_of(device)) != host.gpu_of(shard):
            raise ArgumentError(f"device {device} is on GPU {gpu}, but its shard is not")
    capsules = {device: host.export(shard, stream=stream) for device, shard in shards.items()}
    handle = core.Array.wrap_shards(devices, layout.handle, capsules)
    for device, shard in shards.items():
        if not isinstance(shard, Shard | Array):
            devices.wait_for_stream(device, stream)
    return Array(handle, layout, platform)


def place(tensor: NDArray[Any], layout: Layout, platform: Platform, *, borrow: bool) -> core.Array:
    """`tensor`, which has the type of `layout`, on its devices: in its own memory if it may be."""
    arguments = platform._start(), layout.handle, host.as_native(tensor)
    return (borrow and core.Array.wrap(*arguments)) or core.Array.distribute(*arguments)


def distribute(
    tensor: TensorLike, sharding: Sharding, target: Target = "cpu", *, copy: bool = True
) -> Array:
    """Gives each device its part of `tensor`, which may be strided.

    With a partial sharding the first addend gets the value. Under mpirun every process passes the
    same tensor, and reads only its own shards.

    Without `copy` the Array uses the tensor's own memory, and it is an error if it cannot: that
    needs CPU devices, no pending reduction, and a writable tensor whose shards are contiguous.
    Shards that share memory, as those of an expanded tensor do, must not be written.
    """
    if isinstance(tensor, Array):
        raise ArgumentError("this is an Array already; Array.reshard gives it another sharding")
    platform, whole = platform_of(target), host.to_numpy(tensor)
    layout = Layout.create(whole.shape, whole.dtype, sharding)
    if copy:
        return Array(place(whole, layout, platform, borrow=False), layout, platform)
    if not host.is_writable(tensor):
        raise ArgumentError(
            "without a copy, the tensor must be writable, aligned and native-endian"
        )
    handle = core.Array.wrap(platform._start(), layout.handle, host.as_native(whole))
    if handle is None:
        raise ArgumentError(
            "without a copy, the devices must be CPUs, and the shards contiguous and not partial"
        )
    return Array(handle, layout, platform)


def zeros(
    shape: Sequence[int], dtype: DTypeLike, sharding: Sharding, target: Target = "cpu"
) -> Array:
    """An Array of zeros, as the start of some state."""
    platform, layout = platform_of(target), Layout.create(shape, dtype, sharding)
    return Array(core.Array.zeros(platform._start(), layout.handle), layout, platform)
