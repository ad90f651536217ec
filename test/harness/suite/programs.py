"""A case is one op on given operands. Many cases share a program, to save time."""

import random
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save_file

from .values import NAMES

BATCH = 40

MESHES = """\
mf.mesh @one = <[]>
mf.mesh @last = <[], devices=[3]>
mf.mesh @low = <["x"=2], devices=[1, 0]>
mf.mesh @high = <["x"=2], devices=[2, 3]>
mf.mesh @trio = <["x"=3], devices=[2, 0, 1]>
mf.mesh @line = <["x"=4]>
mf.mesh @shuffled = <["x"=4], devices=[2, 0, 3, 1]>
mf.mesh @grid = <["a"=2, "b"=2], devices=[3, 1, 0, 2]>
"""


@dataclass
class Case:
    #: The op without its types, with {0}, {1}... for the operands: "mf.reduce sum {0} dims [1]".
    op: str
    operands: list[np.ndarray]
    want: np.ndarray
    #: Of the operands and then the result: '@trio, [{"x"}, {}]'. None leaves it to `place`.
    shardings: list[str] | None = None


def sharding(mesh, rank, axes=None):
    """`axes` maps each axis that splits the tensor to its dimension."""
    dims = [
        ", ".join(f'"{axis}"' for axis, split in (axes or {}).items() if split == dim)
        for dim in range(rank)
    ]
    return f"@{mesh}, [" + ", ".join(f"{{{dim}}}" for dim in dims) + "]"


def place(case, seed):
    """Half of all cases run on one device. The others get any shardings, on a permuted mesh."""
    ranks = [tensor.ndim for tensor in [*case.operands, case.want]]
    choice = random.Random(seed)
    if choice.random() < 0.5:
        return [sharding("one", rank) for rank in ranks]
    mesh, axes = ("trio", "x") if choice.random() < 0.7 else ("grid", "ba")
    # The dimension past the last one stands for replication.
    return [
        sharding(mesh, rank, {axis: int(choice.random() * (rank + 0.7)) for axis in axes})
        for rank in ranks
    ]


def describe(tensor):
    return "".join(f"{size}x" for size in tensor.shape) + NAMES[tensor.dtype]


def signature(op, operand_types, result_type):
    if not operand_types:
        return result_type
    if len(operand_types) == 1 and not op.startswith(("mf.concat", "mf.random_bits")):
        return f"{operand_types[0]} to {result_type}"
    return f"({', '.join(operand_types)}) -> {result_type}"


def write_program(numbered_cases, inputs):
    """One @main with a result for each case. Adds its arguments to `inputs`, by name."""
    arguments, results, body, values, value_types = [], [], "", [], []
    for number, case in numbered_cases:
        shardings = case.shardings or place(case, number)
        *types, result_type = (
            f"tensor<{describe(tensor)}, #mf.sharding<{where}>>"
            for tensor, where in zip([*case.operands, case.want], shardings, strict=True)
        )
        names = [f"in{number}_{index}" for index in range(len(types))]
        inputs.update(zip(names, (operand.copy() for operand in case.operands), strict=True))
        arguments += [f'%{n}: {t} {{mf.name = "{n}"}}' for n, t in zip(names, types, strict=True)]
        op = case.op.format(*(f"%{name}" for name in names))
        body += f"  %out{number} = {op} : {signature(op, types, result_type)}\n"
        results.append(f'{result_type} {{mf.name = "out{number} {op.split()[0]}"}}')
        values.append(f"%out{number}")
        value_types.append(result_type)
    if not arguments:
        # The tools refuse a file of inputs that has nothing for the program.
        inputs["unused"] = np.zeros((), np.int32)
        arguments.append('%unused: tensor<i32> {mf.name = "unused"}')
    separator = ",\n    "
    return (
        f"{MESHES}func.func @main(\n    {separator.join(arguments)}\n"
        f") -> (\n    {separator.join(results)}\n) {{\n{body}"
        f"  return {', '.join(values)} : {separator.join(value_types)}\n}}\n"
    )


def write_batches(cases, stem, batch=BATCH):
    """Writes `stem`.mlir and `stem`.safetensors. Returns the cases of each program."""
    with np.errstate(all="ignore"):
        numbered = list(enumerate(cases))
    batches = [numbered[first : first + batch] for first in range(0, len(numbered), batch)]
    inputs = {}
    source = "// -----\n".join(write_program(numbered_cases, inputs) for numbered_cases in batches)
    stem.with_suffix(".mlir").write_text(source)
    save_file(inputs, stem.with_suffix(".safetensors"))
    return [[case for _, case in numbered_cases] for numbered_cases in batches]
