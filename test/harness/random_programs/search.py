"""Runs random programs through meshfuse-check."""

import subprocess
import tempfile
from pathlib import Path

from .generate import generate
from .shrink import shrink

BATCH = 25
SECONDS_PER_PROGRAM = 60


def check(command, texts, env=None):
    """What went wrong with any of the programs: a mismatch, an error, a crash or a hang."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "random.mlir"
        path.write_text("// -----\n".join(texts))
        try:
            done = subprocess.run(
                [*command, path, "--split-input-file", "--tolerance", "0"],
                capture_output=True,
                text=True,
                env=env,
                timeout=SECONDS_PER_PROGRAM * len(texts),
                check=False,
            )
        except subprocess.TimeoutExpired:
            return "it hangs"
    if done.returncode == 0 and done.stdout.count(": passed") == len(texts):
        return None
    return f"exit status {done.returncode}\n{done.stdout}{done.stderr}"


def find_failures(command, seeds, devices=8, env=None):
    """Yields, for each seed whose program fails, a report with the shrunk program."""
    for first in range(0, len(seeds), BATCH):
        programs = {seed: generate(seed, devices) for seed in seeds[first : first + BATCH]}
        together = check(command, list(map(str, programs.values())), env)
        if not together:
            continue
        alone = False
        for seed, program in programs.items():
            if check(command, [str(program)], env):
                alone = True
                text = str(shrink(program, lambda text: check(command, [text], env)))
                yield f"seed {seed}, shrunk:\n{text}{check(command, [text], env)}"
        if not alone:
            yield f"seeds {list(programs)} fail together, but not alone: {together}"
