"""Past each limit of docs/limits.md comes a refusal, from a process with little memory and time."""

import json
import os
import re
import struct
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    os.environ.get("MESHFUSE_SANITIZE") == "1",
    reason="AddressSanitizer reserves terabytes of addresses, so it cannot run under a memory cap",
)

SMALL = "tensor<4xf32>"
#: The flags of `ulimit` for RLIMIT_AS and RLIMIT_DATA.
ADDRESSES, DATA = "-v", "-d"


def capped(command, cap, **options):
    """Runs with 1 GiB, and with so few seconds of the processor that a loop fails and ends."""
    limits = f'ulimit {cap} {1 << 20} && ulimit -t 60 && ulimit -c 0 && exec "$@"'
    command = ["sh", "-c", limits, "sh", *map(str, command)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.fixture
def refusal(tool, tmp_path):
    """`refusal("run p.mfx")` is the one line with which that tool fails under the cap."""

    def refuse(words, cap=ADDRESSES, **options):
        name, *arguments = words.split()
        done = capped([tool(f"meshfuse-{name}"), *arguments], cap, cwd=tmp_path, **options)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
        return done.stderr

    return refuse


@pytest.fixture
def compiled(run, tmp_path):
    """`compiled(text)` leaves p.mlir and p.mfx."""

    def write(text):
        (tmp_path / "p.mlir").write_text(text)
        run("meshfuse-compile", tmp_path / "p.mlir", "-o", tmp_path / "p.mfx")

    return write


def program(type_, op=None, arguments=1, name="@main"):
    """A function that returns `op`, or else its first argument."""
    listed = ", ".join(f"%x{index}: {type_}" for index in range(arguments))
    body = f"%y = {op}\n return %y" if op else "return %x0"
    return f"func.func {name}({listed}) -> {type_} {{\n {body} : {type_}\n}}\n"


def negation(type_, name="@main"):
    return program(type_, f"mf.neg %x0 : {type_}", name=name)


def self_product(op, type_, operands):
    values, types = (", ".join([word] * operands) for word in ["%x0", type_])
    return program(type_, f"{op} {values} : ({types}) -> {type_}")


def nested_calls(depth, calls):
    """Each function calls the one before it `calls` times."""
    text = negation(SMALL, "private @f1")
    for level in range(2, depth + 1):
        name = "@main" if level == depth else f"private @f{level}"
        text += f"func.func {name}(%v0: {SMALL}) -> {SMALL} {{\n"
        for call in range(calls):
            text += f" %v{call + 1} = func.call @f{level - 1}(%v{call}) : ({SMALL}) -> {SMALL}\n"
        text += f" return %v{calls} : {SMALL}\n}}\n"
    return text


def on_devices(count):
    split = f'tensor<{count}xf32, #mf.sharding<@m, [{{"x"}}]>>'
    return f'mf.mesh @m = <["x"={count}]>\n' + negation(split)


def splat(type_):
    return program(type_, f"mf.constant dense<1.0> : {type_}", arguments=0)


def pipeline(settings):
    return f"module attributes {{mf.pipeline = {{{settings}}}}} {{\n{negation(SMALL)}}}"


def alias_chain(sigil, first, link, count):
    """Aliases `a0` to `aCOUNT`, each of which is `link` around the one before it."""
    links = [link.format(f"{sigil}a{index}") for index in range(count)]
    return "".join(f"{sigil}a{index} = {value}\n" for index, value in enumerate([first, *links]))


PROGRAMS = {
    "devices": (on_devices(2**20 + 1), "at most 1048576 devices"),
    "device products": ('mf.mesh @m = <["x"=4294967296, "y"=4294967296]>', "at most 1048576"),
    "rank": (program(f"tensor<{'1x' * 17}f32>"), "rank 17 is above the limit of 16"),
    "elements": (program(f"tensor<{2**48 + 1}xi8>"), "limit of 2^48 elements"),
    "elements that wrap": (splat(f"tensor<{2**32}x{2**32}xf32>"), "limit of 2^48 elements"),
    "empty but wide": (program(f"tensor<0x{2**32}x{2**32}xf32>"), "limit of 2^48 elements"),
    "sum": (program(f"tensor<{2**48}xf64>", arguments=5000), "together above the limit of 2^57"),
    "einsum": (
        self_product('mf.einsum "ik,kj->ij"', f"tensor<{2**24}x{2**24}xf32>", 2),
        "limit of 2^60 multiplications",
    ),
    "attention": (
        self_product("mf.attention", f"tensor<1x{2**32}x1x64xf32>", 3),
        "limit of 2^60 multiplications",
    ),
    "brackets": ("module attributes {a = " + "[" * 100_000, "nest more than 200 deep"),
    "regions": ("module {" * 100_000 + "}" * 100_000, "nest more than 200 deep"),
    "brackets between inequalities": (
        "#a = " + "[affine_set<(d) : (d >= 0, d >= 0)>, " * 50_000,
        "nest more than 200 deep",
    ),
    "type aliases": (
        alias_chain("!", "i32", "tuple<{}>", 100_000) + program("!a100000"),
        "with aliases written out, brackets nest more than 1000 deep",
    ),
    "location aliases": (
        alias_chain("#", "loc(unknown)", 'loc("name"({}))', 100_000)
        + program(SMALL, f"mf.neg %x0 : {SMALL} loc(#a100000)"),
        "with aliases written out, brackets nest more than 1000 deep",
    ),
    "doubling aliases": (
        alias_chain("!", "i32", "tuple<{0}, {0}>", 60) + program("!a60"),
        "written out, !a20 uses more than 1048576 aliases",
    ),
    "affine signs": (f"#a = affine_map<(d) -> ({'-' * 200_000}d)>", "longer than 1000 characters"),
    "affine terms": (
        f"#a = affine_set // d\n <(d) : (d >= 0, d{' + d' * 200_000} >= 0)>",
        "longer than 1000 characters",
    ),
    "calls": (nested_calls(65, 1), "calls nest deeper than the limit of 64"),
    "steps": (nested_calls(64, 2), "more than 4194304 steps"),
    "micro-batches": (pipeline("microbatches = 65537"), "65536"),
}


@pytest.mark.parametrize("limit", PROGRAMS)
def test_program(refusal, tmp_path, limit):
    text, cause = PROGRAMS[limit]
    (tmp_path / "p.mlir").write_text(text)
    error = refusal("compile p.mlir -o p.mfx")
    assert cause in error
    assert re.search(r"p\.mlir:\d+:\d+: ", error)


def test_nesting_within_the_limits(compiled):
    """Neither inequalities, nor the functions between aliases, add up to any depth."""
    text = "".join(f"#set{index} = affine_set<(d) : (d <= 0)>\n" for index in range(300))
    text += f"#signs = affine_map<(d) -> ({'-' * 980}d)>\n"
    for index in range(1, 1100):
        text += f"!t{index} = {SMALL}\n" + program(f"!t{max(index - 1, 1)}", name=f"@f{index}")
    text += alias_chain("#", "loc(unknown)", 'loc("name"({}))', 490)
    compiled(text + program(SMALL, f"mf.neg %x0 : {SMALL} loc(#a490)"))


@pytest.mark.parametrize("command", ["opt", "check", "plan simulate --cluster dgx-a100"])
def test_every_tool_bounds_nesting(refusal, tmp_path, command):
    (tmp_path / "p.mlir").write_text(PROGRAMS["regions"][0])
    assert "nest more than 200 deep" in refusal(f"{command} p.mlir")


def test_ops_of_the_reference(refusal, tmp_path):
    (tmp_path / "p.mlir").write_text(nested_calls(64, 2))
    assert "more than 16777216 ops" in refusal("check p.mlir --save out --reference-only")


def test_devices_of_a_process(refusal, compiled):
    compiled(on_devices(2**20))
    assert "one process drives at most 4096" in refusal("run p.mfx --random-inputs 1")


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def plan(**fields):
    one = [{"axes": ["x"], "shape": [1]}]
    return json.dumps({"format": "meshfuse-plan", "version": 1, "stages": one} | fields).encode()


AS_PLAN, AS_INPUT = "compile p.mlir -o q.mfx --plan", "run p.mfx --inputs"
#: A file's name, how it begins, its size if zeros follow, the command that takes it, and the cause.
FILES = [
    ("large.mlir", b"", 2**31 + 1, "compile -o q.mfx", "above the limit of 2.0 GiB"),
    ("roomy.mlir", b"", 2**30, "compile -o q.mfx", "RLIMIT_AS allows 1.0 GiB"),
    ("large.json", b"{", 2**25 + 1, AS_PLAN, "above the limit of 33554432"),
    ("deep.json", b"[" * 100_000, 0, AS_PLAN, "deeper than the limit of 32"),
    ("batches.json", plan(microbatches=65537), 0, AS_PLAN, "65536"),
    ("stages.json", plan(stages=[{"devices": [0]}] * 4097), 0, AS_PLAN, "from 1 to 4096"),
    ("header.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 2**20 + 1), 2**21, AS_INPUT, "1048576"),
    ("header.safetensors", struct.pack("<Q", 2**25 + 1) + b"{", 2**26, AS_INPUT, "33554432"),
    ("deep.safetensors", safetensors(b'{"a":' * 100_000), 0, AS_INPUT, "limit of 32"),
]


@pytest.mark.parametrize("case", FILES, ids=[case[0] for case in FILES])
def test_file(refusal, compiled, tmp_path, case):
    name, start, size, command, cause = case
    compiled(negation(SMALL))
    (tmp_path / name).write_bytes(start)
    os.truncate(tmp_path / name, size or len(start))
    error = refusal(f"{command} {name}")
    assert name in error
    assert cause in error


@pytest.mark.parametrize("command", ["compile -o q.mfx", AS_PLAN])
def test_endless_device(refusal, tmp_path, command):
    (tmp_path / "p.mlir").write_text(negation(SMALL))
    assert "has not ended after 256.0 MiB" in refusal(f"{command} /dev/zero", DATA)


def test_endless_pipe(refusal):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as writer:
        assert "has not ended after 256.0 MiB" in refusal("check -", DATA, stdin=writer.stdout)


def test_executables_are_regular_files(refusal):
    assert "not a regular file" in refusal("run /dev/zero")


@pytest.mark.parametrize(("cap", "name"), [(ADDRESSES, "RLIMIT_AS"), (DATA, "RLIMIT_DATA")])
def test_program_does_not_fit(refusal, compiled, cap, name):
    compiled(splat(f"tensor<{2**29}xf32>"))
    error = refusal("run p.mfx", cap)
    assert f"the program needs 2.0 GiB of memory, but {name} allows 1.0 GiB" in error


def test_random_inputs_do_not_fit(refusal, compiled):
    """The program does, but not with the shard from which its input is copied."""
    large = f"tensor<{150 << 20}xf32>"
    compiled(
        f"func.func @main(%x: {large}) -> tensor<f32> {{\n"
        f" %y = mf.reduce sum %x dims [0] : {large} to tensor<f32>\n return %y : tensor<f32>\n}}"
    )
    error = refusal("run p.mfx --random-inputs 1 --threads 1", DATA)
    assert "making the random inputs needs 1.2 GiB" in error


def test_reference_does_not_fit(refusal, tmp_path):
    """Each tensor does, and so would the compiled program."""
    (tmp_path / "p.mlir").write_text(program(f"tensor<{2**24}xi8>", arguments=16))
    assert "the reference interpreter needs 2.5 GiB" in refusal("check p.mlir")


def test_check_does_not_fit(refusal, tmp_path):
    """The reference and the program do, but not the addends of the argument."""
    partial = f'tensor<{2**22}xi8, #mf.sharding<@m, [{{}}], partial = sum{{"x"}}>>'
    (tmp_path / "p.mlir").write_text('mf.mesh @m = <["x"=32]>\n' + program(partial))
    assert "the check needs" in refusal("check p.mlir", DATA)


def test_python(tmp_path):
    script = """if True:
        import sys
        import meshfuse as mf
        everywhere = mf.Mesh({"x": 16}).shard(None)
        for attempt in [
            lambda: mf.compile(sys.argv[1])(),
            lambda: mf.zeros([1 << 25], "float32", everywhere),
            lambda: mf.compile("/dev/zero"),
        ]:
            try:
                attempt()
            except mf.Error as error:
                print(type(error).__name__, error)"""
    # OpenBLAS would take memory for each core.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = capped([sys.executable, "-c", script, splat(f"tensor<{2**29}xf32>")], DATA, env=env)
    run, array, endless = done.stdout.splitlines()
    assert re.match("RunError .*the program needs 2.0 GiB of memory, but RLIMIT_DATA allows", run)
    assert re.match("RunError .*an array: .* needs 2.0 GiB of memory, but RLIMIT_DATA", array)
    assert re.match("FileError .*has not ended after 256 MiB", endless)
