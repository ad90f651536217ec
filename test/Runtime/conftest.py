"""A program that returns its arguments, so that what meshfuse-run read can be seen."""

import ml_dtypes
import numpy as np
import pytest

TYPE_NAMES = {
    np.dtype(np.float64): "f64",
    np.dtype(np.float32): "f32",
    np.dtype(np.float16): "f16",
    np.dtype(ml_dtypes.bfloat16): "bf16",
    np.dtype(np.int64): "i64",
    np.dtype(np.int32): "i32",
    np.dtype(np.int8): "i8",
    np.dtype(np.bool_): "i1",
}


def tensor_type(array, split):
    dims = ", ".join('{"x"}' if dim == split else "{}" for dim in range(array.ndim))
    shape = "".join(f"{size}x" for size in array.shape)
    return f"tensor<{shape}{TYPE_NAMES[array.dtype]}, #mf.sharding<@line, [{dims}]>>"


class Echo:
    """Moves each of `tensors` from a split of its first dimension to a split of its last."""

    def __init__(self, run, folder, tensors):
        self.run_tool, self.tensors, self.program = run, tensors, folder / "echo.mfx"
        arguments, body, results = [], [], []
        for index, (name, array) in enumerate(tensors.items()):
            source, target = tensor_type(array, 0), tensor_type(array, array.ndim - 1)
            arguments.append(f'%a{index}: {source} {{mf.name = "{name}"}}')
            body.append(f"%r{index} = mf.reshard %a{index} : {source} to {target}")
            results.append(target)
        values = ", ".join(f"%r{index}" for index in range(len(tensors)))
        types = ", ".join(results)
        lines = [
            'mf.mesh @line = <["x"=3]>',
            f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
            *body,
            f"return {values} : {types}",
            "}",
        ]
        (folder / "echo.mlir").write_text("\n".join(lines))
        run("meshfuse-compile", folder / "echo.mlir", "-o", self.program)

    def run(self, *options, status=0):
        return self.run_tool("meshfuse-run", self.program, *options, status=status)

    def results(self, folder, *options):
        self.run(*options, "--outputs", folder)
        return [np.load(folder / f"result{index}.npy") for index in range(len(self.tensors))]

    def check(self, folder, *files):
        """Checks that `files` give exactly `tensors`."""
        results = self.results(folder / "out", "--inputs", *files)
        for got, want in zip(results, self.tensors.values(), strict=True):
            saved_type = np.dtype("V2") if want.dtype == ml_dtypes.bfloat16 else want.dtype
            assert (got.dtype, got.shape) == (saved_type, want.shape)
            assert got.tobytes() == want.tobytes()

    def refusal(self, *files):
        return self.run("--inputs", *files, status=1).stderr


@pytest.fixture(scope="session")
def every_type(run, tmp_path_factory):
    numbers = np.random.default_rng(0).uniform(-100, 100, size=(4, 2, 5))
    numbers[::2, 0] = 0
    tensors = {name: numbers.astype(dtype) for dtype, name in TYPE_NAMES.items()}
    tensors |= {"scalar": np.array(-2.5, np.float32), "empty": np.zeros((0, 3), np.int32)}
    return Echo(run, tmp_path_factory.mktemp("every_type"), tensors)


@pytest.fixture(scope="session")
def one_matrix(run, tmp_path_factory):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    return Echo(run, tmp_path_factory.mktemp("one_matrix"), {"m": matrix})
