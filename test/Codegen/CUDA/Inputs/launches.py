"""Compiles each part of an MLIR file for CUDA, and prints one line for each launch.

The line has the launch's strategy and, in brackets, the instructions by which it reaches memory and
other threads. It ends with "i64" if the launch divides or compares 64-bit indices. The module that
the driver would load must assemble for sm_80 and sm_90 without spills.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

TRAFFIC = re.compile(
    r"\b(?:(?:ld|st)\.(?:global|shared|local)[.\w]*|shfl\.sync\.\w+|cp\.async\.c[ag]"
    r"|(?:ldmatrix|mma|vote|bar|atom|call)\b)"
)
WIDE_INDICES = re.compile(r"\b(?:mul\.hi|setp\.\w+)\.[su]64")
STRICT = ["--warn-on-spills", "--warning-as-error"]


def describe(entry):
    strategy = re.match(r"\w*_\d+_([a-z_]+)\(", entry)[1]
    traffic = " ".join(sorted(set(TRAFFIC.findall(entry))))
    return f"{strategy} [{traffic}]" + (" i64" if WIDE_INDICES.search(entry) else "")


def launches(program, folder):
    executable, module = Path(folder, "program.mfx"), Path(folder, "module.ptx")
    command = ["meshfuse-compile", "-", "--target", "cuda", "-o", executable]
    subprocess.run(command, input=program, text=True, check=True)
    module.write_bytes(re.search(rb"\.version[\t\n -~]*\n}\n", executable.read_bytes())[0])
    for arch in ("sm_80", "sm_90"):
        subprocess.run(["ptxas", *STRICT, "-arch", arch, module, "-o", "/dev/null"], check=True)
    return map(describe, module.read_text().split(".entry ")[1:])


for part in Path(sys.argv[1]).read_text().split("// -----"):
    with tempfile.TemporaryDirectory() as scratch:
        print("\n".join(launches(part, scratch)))
