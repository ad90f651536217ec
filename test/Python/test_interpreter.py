"""The GIL, Ctrl-C, fork and imports, each in a process of its own."""

import pytest
from sample_programs import DOUBLE

PRELUDE = f"""
import os, signal, sys, threading
import numpy as np, meshfuse as mf
SOURCE = {DOUBLE!r}
x = np.ones((5, 7), np.float32)
"""


@pytest.mark.parametrize("work", ["mf.compile(SOURCE, 'cuda', cache=False)", "double(a)"])
def test_other_threads_go_on(python, work):
    # With so long an interval, the waiting thread runs only when the work gives up the GIL.
    python(f"""{PRELUDE}
double = mf.compile(SOURCE)
a = double(x)
sys.setswitchinterval(1000)
gate, passed = threading.Lock(), []
gate.acquire()
threading.Thread(target=lambda: passed.append(gate.acquire())).start()
gate.release()
for _ in range(100_000):
    if passed:
        break
    {work}
assert passed
""")


@pytest.mark.parametrize("work", ["mf.compile(SOURCE, cache=False)", "double(x)"])
def test_ctrl_c_ends_a_loop_and_breaks_nothing(python, work):
    code = f"""{PRELUDE}
signal.signal(signal.SIGINT, signal.default_int_handler)
double = mf.compile(SOURCE)
try:
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    while True:
        {work}
except KeyboardInterrupt:
    print(double(x).numpy().sum())
"""
    assert python(code).stdout == "70.0\n"


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_the_child_of_a_fork(python, request, target):
    code = f"""{PRELUDE}
double = mf.compile(SOURCE, {target!r})
result = double(x)
if os.fork() == 0:
    for use in [lambda: double(x), result.numpy, lambda: mf.compile(SOURCE, {target!r})(x)]:
        try:
            print(use().numpy().sum())
        except mf.RunError as error:
            print("spawn" in str(error))
    del double, result
    sys.exit(0)
print(os.wait()[1], double(x).numpy().sum())
"""
    env = request.getfixturevalue("emulator_env") if target == "cuda" else None
    afresh = "70.0" if target == "cpu" else "True"
    assert python(code, env=env).stdout.split() == ["True", "True", afresh, "0", "70.0"]


def test_exit_with_a_daemon_thread_at_work(python):
    code = f"""{PRELUDE}
double, started = mf.compile(SOURCE), threading.Event()
def work():
    while True:
        double(x)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert python(code).stderr == ""


def test_the_package_does_not_import_torch(python):
    python(PRELUDE + "mf.compile(SOURCE)(x); assert 'torch' not in sys.modules")


def test_a_missing_system_library_names_its_package(python):
    code = """
import sys
class WithoutMlir:
    def find_spec(name, *_):
        if name == "meshfuse._core":
            raise ImportError("libMLIR.so.22.1: cannot open shared object file")
sys.meta_path.insert(0, WithoutMlir)
import meshfuse
"""
    assert "apt-get install libmlir-22" in python(code, status=1).stderr
