"""Ops work along a split dimension without gathering it."""

import pytest

ROWS, COLUMNS, DEVICES = 6, 4801, 4
WHOLE_BYTES = ROWS * COLUMNS * 4


def tensor(*shape, dtype="f32", split=None):
    dims = ", ".join('{"x"}' if dim == split else "{}" for dim in range(len(shape)))
    return f"tensor<{''.join(f'{n}x' for n in shape)}{dtype}, #mf.sharding<@m, [{dims}]>>"


X = tensor(ROWS, COLUMNS, split=1)
HEADER = f"""
mf.mesh @m = <["x"={DEVICES}], devices=[2, 0, 3, 1]>
!x = {X}
!t = tensor<{ROWS}x{COLUMNS}xf32>
!row = tensor<{ROWS}xf32>
!ids = {tensor(ROWS, dtype="i32")}
"""
SOFTMAX = """
  %0 = mf.reduce max %x dims [1] : !x to !row
  %1 = mf.broadcast %0 dims [0] : !row to !t
  %2 = mf.sub %x, %1 : (!x, !t) -> !t
  %3 = mf.exp %2 : !t
  %4 = mf.reduce sum %3 dims [1] : !t to !row
"""
#: The lines that give %y, its type, and the share of the input that may move at most.
CASES = {
    "softmax": (
        SOFTMAX + "%5 = mf.broadcast %4 dims [0] : !row to !t\n%y = mf.div %3, %5 : (!t, !t) -> !y",
        X,
        0.01,
    ),
    "norm": (
        """%0 = mf.mul %x, %x : (!x, !x) -> !t
           %1 = mf.reduce sum %0 dims [1] : !t to !row
           %2 = mf.rsqrt %1 : !row
           %3 = mf.broadcast %2 dims [0] : !row to !t
           %y = mf.mul %x, %3 : (!x, !t) -> !y""",
        X,
        0.01,
    ),
    "cross-entropy": (
        SOFTMAX
        + """%5 = mf.log %4 : !row
             %6 = mf.gather %2, %ids dim 1 batch 1 : (!t, !ids) -> !row
             %y = mf.sub %5, %6 : (!row, !row) -> !y""",
        tensor(ROWS),
        0.01,
    ),
    "argmax": ("%y = mf.argmax %x dim 1 : !x to !y", tensor(ROWS, dtype="i32"), 0.01),
    "scan": ("%y = mf.scan max %x dim 1 : !x to !y", X, 0.01),
    "lookup": ("%y = mf.gather %x, %ids dim 1 : (!x, !ids) -> !y", tensor(ROWS, ROWS), 0.01),
    "slice": (
        "%y = mf.slice %x starts [0, 5] : !x to !y",
        tensor(ROWS, COLUMNS - 9, split=1),
        0.01,
    ),
    "strided slice": (
        "%y = mf.slice %x starts [0, 5] steps [1, 3] : !x to !y",
        tensor(ROWS, 1598, split=1),
        0.01,
    ),
    "pad": (
        "%y = mf.pad %x starts [0, 5] value (1.0 : f32) : !x to !y",
        tensor(ROWS, COLUMNS + 9, split=1),
        0.01,
    ),
    "concat": (
        "%y = mf.concat %x, %x dim 1 : (!x, !x) -> !y",
        tensor(ROWS, 2 * COLUMNS, split=1),
        1.51,
    ),
    # These two make an all-to-all to whole rows, and then move the ends of the shards.
    "reshape that merges": ("%y = mf.reshape %x : !x to !y", tensor(ROWS * COLUMNS, split=0), 1.5),
    "reshape without a common factor": (
        "%y = mf.reshape %x : !x to !y",
        tensor(COLUMNS, ROWS, split=0),
        1.5,
    ),
    "reshape that splits": (
        f"""%0 = mf.slice %x starts [0, 1] : !x to tensor<{ROWS}x4800xf32>
            %y = mf.reshape %0 : tensor<{ROWS}x4800xf32> to !y""",
        tensor(ROWS, 75, 64, split=1),
        0.05,
    ),
}


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    body, result, share = CASES[request.param]
    path = tmp_path / "program.mlir"
    path.write_text(
        f"{HEADER}!y = {result}\n"
        f"func.func @main(%x: !x, %ids: !ids) -> !y {{\n{body}\nreturn %y : !y\n}}\n"
    )
    return path, share


def test_is_right(case, check):
    check(case[0])


def test_moves_little(case, report):
    """A gather would move the whole input three times."""
    path, share = case
    moved = sum(device["received_bytes"] for device in report(path, "--forbid-gathers")["devices"])
    assert 0 < moved <= share * WHOLE_BYTES
