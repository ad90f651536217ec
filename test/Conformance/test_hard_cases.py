"""The hard cases that need files or a report. hard-cases.mlir has the others."""

import numpy as np


def test_strided_input_to_a_reduce_scatter(check, tmp_path):
    program = tmp_path / "scatter.mlir"
    program.write_text("""
        mf.mesh @m = <["x"=2]>
        !addends = tensor<2x3xi32, #mf.sharding<@m, [{}, {}], partial = sum{"x"}>>
        !rows = tensor<2x3xi32, #mf.sharding<@m, [{"x"}, {}]>>
        func.func @main(%x: !addends) -> !rows {
          %r = mf.reshard %x : !addends to !rows
          return %r : !rows
        }""")
    transposed = np.arange(6, dtype=np.int32).reshape(3, 2).T
    np.save(tmp_path / "x.npy", transposed)
    assert b"'fortran_order': True" in (tmp_path / "x.npy").read_bytes()
    shards = check(program, "--inputs", tmp_path / "x.npy", "--print-shards").stdout
    assert "device 0 [0:1, 0:3]: 0 2 4\n" in shards
    assert "device 1 [1:2, 0:3]: 1 3 5\n" in shards


def test_no_needless_gather(check, report, tmp_path):
    program = tmp_path / "reshard.mlir"
    program.write_text("""
        mf.mesh @m = <["x"=4, "y"=2]>
        !from = tensor<16x16x16xf32, #mf.sharding<@m, [{"y"}, {}, {"x"}]>>
        !to = tensor<16x16x16xf32, #mf.sharding<@m, [{}, {"x", "y"}, {}]>>
        func.func @main(%x: !from) -> !to {
          %r = mf.reshard %x : !from to !to
          return %r : !to
        }""")
    check(program)
    whole = 16**3 * 4
    for device in report(program)["devices"]:
        assert device["peak_bytes"] < whole
        # It needs an eighth of the tensor, and has an eighth of that already.
        assert device["received_bytes"] == whole // 8 - whole // 64
