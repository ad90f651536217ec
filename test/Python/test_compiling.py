"""Sources, files, reports, warnings and the cache."""

import os
import types

import pytest
from sample_programs import DOUBLE, GATHERING, LINEAR, assert_holds, random

import meshfuse as mf


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(DOUBLE)
    return path


def test_text_paths_and_builders(source):
    for program in [DOUBLE, source, str(source), types.SimpleNamespace(text=lambda: DOUBLE)]:
        assert_holds(mf.compile(program)(random(5, 7)), 2 * random(5, 7))


def test_files_are_those_of_the_tools(target, source, run, tmp_path):
    mf.compile(source, target).save(tmp_path / "python.mfx")
    run("meshfuse-compile", source, "--target", target, "-o", tmp_path / "tool.mfx")
    assert (tmp_path / "python.mfx").read_bytes() == (tmp_path / "tool.mfx").read_bytes()
    assert_holds(mf.load(tmp_path / "tool.mfx")(random(5, 7)), 2 * random(5, 7))
    with pytest.raises(mf.ArgumentError, match=f"was compiled for {target}"):
        mf.load(tmp_path / "tool.mfx", "cuda" if target == "cpu" else "cpu")


@pytest.mark.usefixtures("libdevice")
def test_reports_need_no_device(source, report, tmp_path):
    source.write_text(LINEAR)
    linear = mf.compile(source, "cuda", arch="sm_90", dump_kernels=tmp_path / "kernels")
    assert linear.report == report(source, "--target", "cuda", "--arch", "sm_90")
    assert [step["kind"] for step in linear.report["communications"]] == ["all-reduce"]
    assert "all-reduce" in linear.report_text()
    assert list(tmp_path.glob("kernels/*.ptx"))


def test_warnings_reach_the_caller_even_from_the_cache():
    for _ in range(2):
        with pytest.warns(mf.CompileWarning, match=r"<program>:6:") as caught:
            mf.compile(GATHERING)
        assert caught[0].filename == __file__
    with pytest.raises(mf.CompileError, match=r"<program>:6:"):
        mf.compile(GATHERING, forbid_gathers=True)


def test_errors_name_their_place(source, tmp_path):
    with pytest.raises(mf.CompileError, match=r"<program>:6:.*mf\.plus"):
        mf.compile(DOUBLE.replace("mf.add", "mf.plus"))
    with pytest.raises(mf.CompileError, match="main"):
        mf.compile("")
    with pytest.raises(mf.FileError, match=r"absent\.mlir"):
        mf.compile("absent.mlir")
    with pytest.raises(mf.ArgumentError, match="not a bytes"):
        mf.compile(DOUBLE.encode())
    with pytest.raises(mf.FileError, match=r"program\.mlir"):
        mf.load(source)
    with pytest.raises(mf.FileError, match="absent"):
        mf.compile(source).save(tmp_path / "absent" / "program.mfx")
    source.write_bytes(b'"\xff"')
    with pytest.raises(mf.CompileError, match=r"program\.mlir:1:"):
        mf.compile(source)


@pytest.mark.parametrize("name", ["program.mlir\0.mfx", os.fsdecode(b"\xff")])
def test_a_path_that_cannot_be_passed_on_is_refused(source, name):
    double, path = mf.compile(source), source.parent / name
    for use in [double.save, mf.load, mf.Checkpoint, lambda path: mf.save_checkpoint(path, {})]:
        with pytest.raises(mf.FileError, match="must be UTF-8, without a null"):
            use(path)
    assert source.read_text() == DOUBLE


def test_the_cache_spans_processes_and_can_move_or_be_off(python, source, tmp_path):
    code = """
import sys, meshfuse as mf
for cache in (True, True, False):
    mf.compile(sys.argv[1], cache=cache)
print(*mf.cache_statistics())
"""

    def memory_disk_and_misses(folder):
        env = os.environ | {"MESHFUSE_CACHE_DIR": str(folder)}
        return python(code, source, env=env).stdout.strip()

    assert memory_disk_and_misses(tmp_path / "cache") == "1 0 1"
    assert memory_disk_and_misses(tmp_path / "cache") == "1 1 0"
    assert [memory_disk_and_misses("") for _ in range(2)] == ["1 0 1"] * 2
    source.write_text(DOUBLE.replace("5x7", "6x7"))
    assert memory_disk_and_misses(tmp_path / "cache") == "1 0 1"
