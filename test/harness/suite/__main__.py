"""Writes the suite to a folder, as NAME.mlir and NAME.safetensors for each family of ops.

PYTHONPATH=test python -m harness.suite suite
meshfuse-check --split-input-file suite/cast.mlir --inputs suite/cast.safetensors
"""

import argparse
from pathlib import Path

from . import FAMILIES, write_batches
from .programs import BATCH

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("folder", type=Path)
parser.add_argument("--family", choices=FAMILIES, action="append", help="only this family")
parser.add_argument("--batch", type=int, default=BATCH, help="cases in each program")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)
for family in options.family or FAMILIES:
    write_batches(FAMILIES[family](), options.folder / family, options.batch)
