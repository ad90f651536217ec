"""Where the planner meets measured times: calibration and validation."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

from ..checks import check_integer
from ..errors import FileError, PlanError
from ..mesh import Mesh
from ..native import core, native_path
from .arguments import MOST, Seconds, to_seconds
from .clusters import Cluster, ClusterLike, Software, SoftwareLike

_CALIBRATION_SECONDS = 5


def calibrate(devices: int | None = None, *, seconds: Seconds = _CALIBRATION_SECONDS) -> Cluster:
    """Measures this machine, with its cores divided among `devices`; by default, one for each."""
    count = 0 if devices is None else check_integer("devices", devices, 1, MOST)
    return Cluster._wrap(core.calibrate(count, to_seconds("seconds", seconds)))


def local_cluster(devices: int | Mesh) -> Cluster:
    """This machine, as `calibrate` once found it. The compile cache's folder keeps the figures.

    More devices than cores are taken to have a core each, so their times are too short.
    """
    mesh = devices if isinstance(devices, Mesh) else Mesh({"devices": devices})
    folder = core.Cache.default_directory()
    try:
        cluster = _calibrate_once(folder, mesh.size)
    except PlanError:  # It is refused at once if the cores are too few.
        cluster = _calibrate_once(folder, None)
    if max(mesh.devices) < cluster.device_count:
        return cluster
    contents = cluster.to_dict()
    contents["network"]["levels"][0]["size"] = max(mesh.devices) + 1
    model = contents["devices"][0]
    model["memory"] = model["memory"] * cluster.device_count // mesh.size
    return Cluster(contents)


def _identify_machine() -> str:
    """Equal wherever a calibration holds: for this compiler, on as many of the same cores."""
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    processors = sorted({x for x in lines if x.startswith(("model name", "CPU part"))})
    facts = core.build_identity(), processors, len(os.sched_getaffinity(0))
    return hashlib.sha256(repr((facts, os.sysconf("SC_PHYS_PAGES"))).encode()).hexdigest()[:16]


@functools.cache
def _calibrate_once(folder: str, devices: int | None) -> Cluster:
    if not folder:
        return calibrate(devices)
    path = Path(folder, "clusters", f"{_identify_machine()}-{devices or 'all'}.json")
    with contextlib.suppress(FileError):  # It is missing or damaged.
        return Cluster(path)
    cluster = calibrate(devices)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        cluster.save(path)
    except (OSError, FileError) as error:
        warnings.warn(f"cannot keep this machine's calibration: {error}", stacklevel=2)
    return cluster


class Validation:
    """Simulated beside measured times. It prints as a table.

    `runs` has "measured_ms" and "predicted_ms" in the order of the file. Errors are fractions.
    """

    def __init__(self, text: str, report: str) -> None:
        self._text, self._report = text, report
        figures = self.to_dict()
        self.runs: list[dict[str, Any]] = figures["runs"]
        self.mean_error: float = figures["mean_error"]

    def to_dict(self) -> dict[str, Any]:
        """What `meshfuse-plan validate --json` prints."""
        figures: dict[str, Any] = json.loads(self._report)
        return figures

    def __repr__(self) -> str:
        return self._text


def validate(
    runs: str | os.PathLike[str],
    cluster: ClusterLike,
    *,
    software: SoftwareLike = "megatron-deepspeed",
    threads: int = 0,
) -> Validation:
    """Simulates each training step of a CSV file, whose format docs/validation.md gives."""
    handles = Cluster(cluster)._handle, Software(software)._handle
    threads = check_integer("threads", threads, 0, MOST)
    return Validation(*core.validate(native_path(runs), *handles, threads))
