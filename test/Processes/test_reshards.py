"""A seeded sample of pairs of layouts, on every transport.

meshfuse-check compares every replica with the reference, and the bytes that the transport counted
with the report. For the cube, those bytes are also worked out here from the layouts alone.
"""

import itertools
import random
import re

import pytest
from harness.layouts import CUBE, EVEN, UNEVEN, layout_pairs, reshard_program

MESHES = f"""{CUBE}
mf.mesh @shuffled = <["a"=2, "b"=2, "c"=2], devices=[5, 2, 7, 0, 3, 6, 1, 4]>
mf.mesh @trio = <["x"=3], devices=[6, 1, 3]>
mf.mesh @apart = <["x"=2], devices=[9, 8]>
mf.mesh @one = <["x"=1], devices=[4]>
"""
WHOLE = [
    '@cube, [{"a", "c"}, {"b"}]',
    '@cube, [{}, {"b"}]',
    "@cube, [{}, {}]",
    '@shuffled, [{"b"}, {"c", "a"}]',
    '@trio, [{}, {"x"}]',
    "@trio, [{}, {}]",
    '@apart, [{"x"}, {}]',
    "@one, [{}, {}]",
]
PARTIAL = [
    '@cube, [{}, {}], partial = sum{"a", "b", "c"}',
    '@cube, [{}, {"b"}], partial = sum{"a", "c"}',
    '@shuffled, [{"a"}, {}], partial = max{"c"}',
    '@trio, [{}, {}], partial = sum{"x"}',
]


def sample_of_cube(shape):
    return random.Random(shape[0]).sample(layout_pairs(), 40)


def sample_across_meshes(seed):
    crossing = [(a, b) for a in WHOLE for b in WHOLE if a != b]
    reducing = [(a, b) for a in PARTIAL for b in WHOLE]
    return random.Random(seed).sample(crossing, 12) + random.Random(seed).sample(reducing, 16)


def held_elements(layout, shape, device):
    """The elements that `device` of the cube holds, worked out from the rule for splits alone."""
    coordinates = dict(zip("abc", (device >> 2, device >> 1 & 1, device & 1), strict=True))
    ranges = []
    for size, axes in zip(shape, layout, strict=True):
        indices = range(size)
        for axis in axes:
            half = (len(indices) + 1) // 2
            indices = indices[half:] if coordinates[axis] else indices[:half]
        ranges.append(indices)
    return set(itertools.product(*ranges))


def lacking_bytes(pairs, shape, device):
    return 4 * sum(
        len(held_elements(target, shape, device) - held_elements(source, shape, device))
        for source, target in pairs
    )


@pytest.mark.parametrize(
    ("target", "processes", "options"),
    [
        ("cpu", 1, []),
        ("cpu", 3, []),
        ("cpu", 8, []),
        ("cpu", 2, ["--max-message", "7"]),
        ("cuda", 1, []),
        ("cuda", 3, []),
    ],
    ids=["threads", "mpi-3", "mpi-8", "mpi-in-pieces", "emulated-nccl", "emulated-nccl-over-mpi"],
)
def test_sampled_pairs(request, run, tmp_path, target, processes, options):
    programs = [reshard_program(sample_of_cube(shape), shape) for shape in (EVEN, UNEVEN)]
    for seed, (shape, dtype) in enumerate([(EVEN, "f32"), (UNEVEN, "bf16"), ((2, 1), "i32")]):
        programs.append(reshard_program(sample_across_meshes(seed), shape, dtype, MESHES))
    path = tmp_path / "pairs.mlir"
    path.write_text("// -----\n".join(programs))

    env = None
    if target == "cuda":
        env = request.getfixturevalue("emulator_env") | {"MESHFUSE_EMULATOR_GPUS": "10"}
    command = ["meshfuse-check", path, "--split-input-file", "--print-bytes", "--target", target]
    if processes == 1:
        output = run(*command, env=env).stdout
    else:
        output = request.getfixturevalue("mpirun")("-n", processes, *command, *options, env=env)

    assert output.count("5 of 5 programs passed\n") == 1
    counted = [int(count) for count in re.findall(r"received (\d+) bytes", output)]
    assert counted[:16] == [
        lacking_bytes(sample_of_cube(shape), shape, device)
        for shape in (EVEN, UNEVEN)
        for device in range(8)
    ]
