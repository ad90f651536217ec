"""The Python package under mpirun."""

import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

JOB = """
import sys, numpy as np, meshfuse as mf
target, rank, ranks = sys.argv[1], mf.process_index(), mf.process_count()
exe = mf.compile(sys.argv[2], target)
rng = np.random.default_rng(0)
a, bias = rng.standard_normal((5, 8), np.float32), rng.standard_normal((5, 4), np.float32)
weights = mf.Checkpoint("b.safetensors")

mine = {device: a[:, 2 * device : 2 * device + 2] for device in range(rank, 4, ranks)}
pieces = mf.Array.from_shards(mine, a.shape, exe.arguments[0].sharding, target, dtype="f32")
c = exe(pieces, weights.distribute("b", exe.arguments[1].sharding, target, "f32"), bias)

expected = np.tanh(a @ weights["b"]) + bias
np.testing.assert_allclose(c.numpy(), expected, atol=1e-5)
assert list(c.shards) == list(mine)
for device, shard in c.shards.items():
    np.testing.assert_allclose(shard, np.array_split(expected, 4)[device], atol=1e-5)

everywhere = c.reshard(mf.Mesh({"y": 4}, [3, 2, 1, 0]).replicated(2))
if rank == 0 or ranks > 4:
    np.testing.assert_allclose(everywhere.numpy(), expected, atol=1e-5)
own = mf.distribute(a + rank, c.sharding, mf.Platform("cpu", alone=True))
assert (own.numpy() == a + rank).all()
sys.stdout.write(f"rank {rank} of {ranks} is right\\n")
"""


@pytest.mark.parametrize(("target", "ranks"), [("cpu", 2), ("cpu", 3), ("cpu", 5), ("cuda", 2)])
def test_each_process_gives_and_gets_its_pieces(mpirun, product, request, tmp_path, target, ranks):
    save_file(
        {"b": np.linspace(-1, 1, 32, dtype=np.float16).reshape(8, 4)}, tmp_path / "b.safetensors"
    )
    env = request.getfixturevalue("emulator_env") if target == "cuda" else None
    command = [sys.executable, "-c", JOB, target, product / "p.mlir"]
    output = mpirun("-n", ranks, *command, cwd=tmp_path, env=env)
    assert all(f"rank {rank} of {ranks} is right" in output for rank in range(ranks)), output


@pytest.mark.parametrize("ending", ["raise ValueError('giving up')", "sys.exit('giving up')"])
def test_one_failing_process_ends_the_job(mpirun, ending):
    code = f"""
import sys, numpy as np, meshfuse as mf
array = mf.distribute(np.ones(4), mf.Mesh({{"x": 2}}).shard("x"))
if mf.process_index() == 1:
    {ending}
array.numpy()
"""
    output = mpirun("-n", 2, sys.executable, "-c", code, fails=True)
    assert "giving up" in output
    assert "timed out" not in output
