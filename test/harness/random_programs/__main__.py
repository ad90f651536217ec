"""Checks random programs against the reference, and prints those that fail, shrunk.

PYTHONPATH=test python -m harness.random_programs --count 1000 build/bin/meshfuse-check
"""

import argparse
import sys

from .generate import generate
from .search import find_failures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=100)
parser.add_argument("--devices", type=int, default=8)
parser.add_argument("command", nargs=argparse.REMAINDER, help="without it, prints the programs")
options = parser.parse_args()
seeds = range(options.first, options.first + options.count)

if not options.command:
    print("// -----\n".join(str(generate(seed, options.devices)) for seed in seeds), end="")
    sys.exit()
failures = 0
for report in find_failures(options.command, seeds, options.devices):
    failures += 1
    print(report, flush=True)
print(f"{options.count} programs, {failures} failures")
sys.exit(failures > 0)
