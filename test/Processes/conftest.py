"""Starts the tools with mpirun."""

import os
import shutil
import subprocess

import pytest

# Open MPI would spend most of a second looking for fabrics that no test uses.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
SETTINGS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
# Only a hang takes this long.
PATIENCE = 300


@pytest.fixture(scope="session")
def start_mpirun(build_dir):
    """Starts mpirun with the tools on its path."""
    if not shutil.which("mpirun") or not (build_dir / "test/Processes/MpiHost").exists():
        pytest.skip("Open MPI and its header are needed")

    def start(*arguments, env=None, prefix=(), cwd=None):
        env = (env or os.environ) | SETTINGS
        env["PATH"] = f"{build_dir / 'bin'}{os.pathsep}{env['PATH']}"
        return subprocess.Popen(
            [*prefix, *MPIRUN, *map(str, arguments)],
            env=env,
            cwd=cwd,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return start


@pytest.fixture(scope="session")
def finish():
    """Waits for a process, checks whether it failed, and returns its output."""

    def wait(process, fails=False):
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        finally:
            process.terminate()
        assert (process.returncode != 0) == fails, output
        return output

    return wait


@pytest.fixture(scope="session")
def mpirun(start_mpirun, finish):
    """`mpirun("-n", 2, "meshfuse-run", ..., fails=True)` is the job's output."""
    return lambda *arguments, fails=False, **how: finish(start_mpirun(*arguments, **how), fails)


@pytest.fixture(scope="session")
def product(run, tmp_path_factory, has_libdevice):
    """A folder with c = tanh(a @ b) + bias on four devices, as p.mlir, cpu.mfx and cuda.mfx."""
    folder = tmp_path_factory.mktemp("product")
    (folder / "p.mlir").write_text("""mf.mesh @m = <["x"=4]>
!a = tensor<5x8xf32, #mf.sharding<@m, [{}, {"x"}]>>
!b = tensor<8x4xf32, #mf.sharding<@m, [{"x"}, {}]>>
!bias = tensor<5x4xf32, #mf.sharding<@m, [{}, {}]>>
!c = tensor<5x4xf32, #mf.sharding<@m, [{"x"}, {}]>>
func.func @main(%a: !a, %b: !b, %bias: !bias) -> (!c {mf.name = "c"}) {
  %product = mf.einsum "mk,kn->mn" %a, %b : (!a, !b) -> tensor<5x4xf32>
  %bent = mf.tanh %product : tensor<5x4xf32>
  %c = mf.add %bent, %bias : (tensor<5x4xf32>, !bias) -> !c
  return %c : !c
}
""")
    for target in ("cpu", "cuda") if has_libdevice else ("cpu",):
        options = ["--target", target, "-o", folder / f"{target}.mfx"]
        run("meshfuse-compile", folder / "p.mlir", *options)
    return folder
