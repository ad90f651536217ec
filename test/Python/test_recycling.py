"""A repeated call finds its results' memory ready."""

import resource

import numpy as np

import meshfuse as mf

SCALED_ALL_TO_ALL = """
mf.mesh @m = <["x"=2]>
!rows = tensor<2050x2051xf32, #mf.sharding<@m, [{"x"}, {}]>>
!columns = tensor<2050x2051xf32, #mf.sharding<@m, [{}, {"x"}]>>
func.func @main(%x: !rows) -> !columns {
  %twice = mf.add %x, %x : (!rows, !rows) -> !rows
  %y = mf.reshard %twice : !rows to !columns
  return %y : !columns
}
"""


def test_a_repeated_call_takes_no_new_buffer_and_no_new_pages(unsanitized):
    unsanitized("AddressSanitizer holds freed memory back, so every call takes new pages")
    platform = mf.Platform("cpu")
    program = mf.compile(SCALED_ALL_TO_ALL, platform)
    values = np.random.default_rng(0).random((2050, 2051), np.float32)
    values[3, 5], values[-1, -1] = np.nan, np.inf
    x = mf.distribute(values, program.arguments[0].sharding, platform)
    for _ in range(3):
        y = program(x)
    held, faults = platform.allocated_bytes, resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    calls = 10
    for _ in range(calls):
        y = program(x)
    # A fresh result would fault at least once for each of its eight huge pages, in every call.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 4 * calls
    assert platform.allocated_bytes == held
    np.testing.assert_array_equal(y.numpy(), 2 * values)
