"""Random programs with random shardings, weights, state and calls, against the reference."""

from support.random_programs import write_programs


def test_random_programs(check, tmp_path):
    path = tmp_path / "random.mlir"
    path.write_text(write_programs(range(100)))
    assert check(path, "--split-input-file").stdout.endswith("100 of 100 programs passed\n")
