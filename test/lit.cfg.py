"""The lit suite: every *.mlir and *.test file under test/. Run it as `lit build/test`."""

import os
import shutil
import sys
from pathlib import Path

import lit.formats

build = Path(config.meshfuse_build_dir)
source = Path(config.meshfuse_source_dir)

config.name = "meshfuse"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
path = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, config.environment["PATH"], str(toolkit)]
)
config.environment["PATH"] = path
if shutil.which("ptxas", path=path) and (toolkit.parent / "nvvm" / "libdevice").exists():
    config.available_features.add("cuda-toolkit")

emulator = build / "test" / "emulator"
if (emulator / "libcuda.so.1").exists():
    config.available_features.add("emulator")

config.substitutions += [
    ("%emulate", f"env LD_LIBRARY_PATH={emulator}"),
    ("%examples", str(source / "examples")),
    ("%python", sys.executable),
]
