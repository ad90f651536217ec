"""What a kit holds, and where. The manifest names every check, so none can go missing unseen."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from workloads import Workload, make
from workloads.programs import Sizes

MANIFEST = "manifest.json"
DTYPE = "bf16"

#: Folders for meshfuse-replay, below `checks`. One process replays each inner list.
Groups = list[list[str]]


@dataclass
class Manifest:
    revision: str
    arch: str
    conformance: Groups
    examples: Groups
    nccl: Groups
    memcheck: Groups
    racecheck: Groups
    full_sizes: Sizes
    small_sizes: Sizes

    def save(self, root: Path) -> None:
        (root / MANIFEST).write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(root: Path) -> "Manifest":
        return Manifest(**json.loads((root / MANIFEST).read_text()))


def on_one_device(sizes: Sizes) -> list[Workload]:
    return [make(name, sizes, DTYPE, devices=1) for name in sizes]


def full_program(root: Path, workload: Workload) -> Path:
    return root / "suite" / "full" / f"{workload.name}.mfx"


def small_folder(root: Path, workload: Workload) -> Path:
    """Holds program.mfx, and the files of `tensors.Problem`."""
    return root / "suite" / "small" / workload.name
