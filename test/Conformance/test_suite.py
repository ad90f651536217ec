"""The conformance suite on each target, against the reference interpreter."""

import pytest
from support.suite import FAMILIES, write_batches

COLLECTIVES = {
    "moves": {"all-gather", "all-to-all", "broadcast", "gather", "scatter", "send-recv"},
    "combines": {"all-reduce", "reduce-scatter", "reduce"},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_conforms(check, tmp_path, family):
    stem = tmp_path / family
    batches = write_batches(FAMILIES[family](), stem)
    done = check(f"{stem}.mlir", "--split-input-file", "--inputs", f"{stem}.safetensors")
    assert done.stdout.count("\n  result ") == sum(map(len, batches))


@pytest.mark.parametrize("family", COLLECTIVES)
def test_reaches_every_collective(report, tmp_path, family):
    cases = [case for case in FAMILIES[family]() if case.want.dtype == "int32"]
    write_batches(cases, tmp_path / family, batch=len(cases))
    kinds = {step["kind"] for step in report(tmp_path / f"{family}.mlir")["communications"]}
    assert kinds >= COLLECTIVES[family]
