"""Tensors to and from other libraries."""

import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest
import torch
from sample_programs import COLUMNS, DOUBLE, LINEAR, PAIR, ROWS, assert_holds, random

import meshfuse as mf


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
@pytest.mark.parametrize("sharding", [COLUMNS, PAIR.replicated(2)])
def test_strided_torch_tensors_come_back_equal(target, dtype, sharding):
    tensor = torch.arange(70).reshape(7, 10).to(dtype)[1:, ::2].T
    array = mf.distribute(tensor, sharding, target)
    assert array.numpy().astype(np.float32).tolist() == tensor.float().tolist()
    assert (array.dtype == ml_dtypes.bfloat16) == (dtype == torch.bfloat16)
    back = torch.from_dlpack(array.__dlpack__(dl_device=(1, 0)))
    torch.testing.assert_close(back, tensor, rtol=0, atol=0)


def test_calls_take_parameters_and_strided_tensors(target):
    double = mf.compile(DOUBLE, target)
    assert_holds(double(torch.nn.Parameter(torch.from_numpy(random(5, 7)))), 2 * random(5, 7))
    assert_holds(double(torch.from_numpy(random(7, 5)).T), 2 * random(7, 5).T)


def test_no_copy_either_way():
    tensor = torch.zeros(5, 7)
    assert torch.from_dlpack(mf.distribute(tensor, ROWS, copy=False).shard(1)).data_ptr() == (
        tensor[3].data_ptr()
    )
    whole = mf.distribute(tensor, PAIR.replicated(2), copy=False)
    assert torch.from_dlpack(whole).data_ptr() == tensor.data_ptr()
    assert not np.shares_memory(np.from_dlpack(whole, copy=True), tensor.numpy())
    with pytest.raises(BufferError, match="copy"):
        np.from_dlpack(mf.distribute(tensor, ROWS), copy=False)


def test_a_borrowed_shard_survives_donation_and_later_runs():
    double = mf.compile(DOUBLE)
    result = double(random(5, 7))
    borrowed = np.from_dlpack(result.shard(0))
    double(result, donate=[0])
    del result
    gc.collect()
    for _ in range(3):
        double(random(5, 7, seed=1))
    np.testing.assert_array_equal(borrowed, 2 * random(5, 7)[:3])


@pytest.mark.parametrize(
    "tensor",
    [
        torch.zeros(2, 2, device="meta"),
        torch.zeros(2, 2).to_sparse(),
        torch.zeros(2, 2, dtype=torch.uint8),
        torch.zeros(2, 2, dtype=torch.uint16),
        torch.zeros(2, 2, dtype=torch.float8_e4m3fn),
    ],
)
def test_what_cannot_be_read_is_refused(tensor):
    with pytest.raises(mf.ArgumentError):
        mf.distribute(tensor, ROWS)


def test_a_view_that_is_negated_by_a_flag_keeps_its_sign():
    negated = torch.tensor([[1 + 2j], [3 - 4j]]).conj().imag
    assert mf.distribute(negated, ROWS).numpy().tolist() == [[-2], [4]]
    with pytest.raises(mf.ArgumentError, match="without a copy"):
        mf.distribute(negated, ROWS, copy=False)


def test_a_tensor_without_memory_is_refused():
    freed = torch.ones(4, 4)
    view = freed[2:]
    freed.untyped_storage().resize_(0)  # As FSDP frees its parameters.
    for tensor in [freed, view, torch._efficientzerotensor((4, 4))]:
        with pytest.raises(mf.ArgumentError, match="cannot read a Tensor"):
            mf.distribute(tensor, ROWS)
    assert mf.distribute(torch.ones(0, 4), ROWS).shape == (0, 4)


def test_a_copy_goes_only_to_the_host():
    with pytest.raises(BufferError, match="only to the host"):
        mf.zeros((2, 2), "f32", ROWS).__dlpack__(dl_device=(2, 0))


class ForeignTensor:
    """What another library would hand over, for the memory of a shard."""

    def __init__(self, shard):
        self.streams = set()
        self.shard = shard
        self.__dlpack_device__ = shard.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.add(stream)
        return self.shard.__dlpack__()


def stream_on_gpu(ordinal):
    driver, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return stream.value


@pytest.mark.usefixtures("emulated_gpus")
def test_gpu_memory_is_used_where_it_is():
    platform = mf.Platform("cuda", gpus=[3])
    first = mf.distribute(random(5, 7), ROWS, platform)
    shards = {device: ForeignTensor(first.shard(device)) for device in first.devices}
    assert shards[1].__dlpack_device__() == (2, 3)
    stream = stream_on_gpu(3)
    second = mf.Array.from_shards(shards, (5, 7), ROWS, platform, stream=stream)
    assert shards[0].streams == {stream}
    first.assign(random(5, 7, seed=1))
    assert_holds(mf.compile(DOUBLE, platform)(second), 2 * random(5, 7, seed=1))
    with pytest.raises(mf.ArgumentError, match="device 0 is on GPU 0, but its shard is not"):
        mf.Array.from_shards(shards, (5, 7), ROWS, "cuda")
    with pytest.raises(mf.ArgumentError, match="it is on a GPU"):
        mf.distribute(shards[0], ROWS)


@pytest.mark.parametrize("steps", ["import torch; run()", "run(); import torch; run()"])
def test_emulated_gpus_work_beside_torchs_own_libraries(python, emulator_env, steps):
    code = f"""
import numpy as np, meshfuse as mf
def run():
    ones = [np.ones(shape, np.float32) for shape in [(7, 3), (5, 7), (5, 3)]]
    result = mf.compile({LINEAR!r}, mf.Platform("cuda"))(*ones).numpy()
    np.testing.assert_allclose(result, 7 * np.e + 1, rtol=1e-6)
{steps}
print(torch.cuda.is_available(), torch.ones(2) @ torch.ones(2))
"""
    assert python(code, env=emulator_env).stdout == "False tensor(2.)\n"
