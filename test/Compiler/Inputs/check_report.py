"""Checks the JSON report of report.mlir, which it reads from standard input."""

import json
import sys

report = json.load(sys.stdin)

assert (report["format"], report["version"]) == ("meshfuse-report", 1)
assert [device["device"] for device in report["devices"]] == [0, 1, 2]
for device, columns in zip(report["devices"], [4, 3, 3], strict=True):
    assert (device["received_bytes"], device["kernels"]) == (768, 5)
    assert device["memory"]["weights"] == columns * 12 * 4
    assert device["memory"]["scratch"] >= device["live_bytes"] == 3 * 288
    assert device["peak_bytes"] == sum(device["memory"].values())

kernels = [(kernel["name"], kernel["implementation"]) for kernel in report["kernels"]]
assert kernels == [("exp", "generated")] + 2 * [("einsum", "library"), ("add", "generated")]
sizes = [(step["kind"], step["bytes"], step["tensor_bytes"]) for step in report["communications"]]
assert sizes == 2 * [("all-reduce", 3 * 384, 288)]
assert "report.mlir:" in report["communications"][0]["location"]
assert [kernel["name"] for kernel in report["bind"]["kernels"]] == ["neg"]
