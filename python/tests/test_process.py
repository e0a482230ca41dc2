"""irc as a guest in a Python process: threads, signals, forks and memory."""

import ctypes
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import irc_compiler

COUNT = """{mesh} func count(%n: i64[], %last: i64[]) {{
  %go = less(%n, %last)
  %next_n = cf.while(%go, %n) {{ |%i: i64[]|
    %j = add(%i, 1)
    %again = less(%j, %last)
    yield %again, %j
  }}
  return %next_n
}}"""
FOR_EVER = {"n": 0, "last": 1 << 62}
WIDE = "func f(%x: f32[N]) { %y = exp(%x) return %y }"


def counter(mesh=""):
    return irc_compiler.parse(COUNT.format(mesh=mesh))


@contextmanager
def ctrl_c_after(*delays):
    """The last press must stop the work. The timers are Python threads, so they fire only if irc releases the GIL."""
    pressed = []

    def press():
        pressed.append(None)
        os.kill(os.getpid(), signal.SIGINT)

    timers = [threading.Timer(delay, press) for delay in delays]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            for timer in timers:
                timer.start()
            yield
        assert len(pressed) == len(delays), "an earlier press has stopped the work"
    finally:
        for timer in timers:
            timer.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
@pytest.mark.parametrize("mesh", ["", "mesh world = [dp = 3]"])
def test_ctrl_c_stops_a_run_and_leaves_the_executable_usable(engine, mesh):
    executable = counter(mesh).compile(engine=engine)
    with ctrl_c_after(0.1):
        executable.run(FOR_EVER)
    assert executable.run({"n": 0, "last": 3})["next_n"] == 3


def test_ctrl_c_stops_a_kernel_that_would_take_hours():
    program = irc_compiler.parse(
        "func f(%column: f32[N, 1], %row: f32[N]) { %p = mul(%column, %row) %y = max(%p, axes = [1]) return %y }"
    )
    executable, row = program.compile(), np.ones(1 << 24, np.float32)
    with ctrl_c_after(0.1):
        executable.run({"column": row[:, None], "row": row})


def test_ctrl_c_stops_work_on_other_threads():
    with ctrl_c_after(0.1):
        counter().check(FOR_EVER)


def test_a_step_is_stopped_only_by_the_second_ctrl_c():
    session = counter().compile().session({"n": 0})
    with ctrl_c_after(0.1, 1.0):
        session.step({"last": 1 << 62})


def test_a_handler_that_raises_nothing_stops_nothing():
    calls = []

    def handler(*_):
        calls.append(None)
        if len(calls) == 3:
            raise TimeoutError

    executable, before = counter().compile(), signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            executable.run(FOR_EVER)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def assert_exponentiates(executable, value):
    np.testing.assert_allclose(executable.run({"x": np.full(1 << 18, value, np.float32)})["y"], np.exp(value), 1e-6)


def test_threads_compile_and_run_at_once():
    shared = irc_compiler.parse(WIDE).compile()

    def work(value):
        assert_exponentiates(shared, value)
        assert_exponentiates(irc_compiler.parse(WIDE).compile(), value)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_compiles_and_runs():
    inherited = [irc_compiler.parse(WIDE).compile(threads=2) for _ in range(2)]
    for executable in inherited:
        assert_exponentiates(executable, 1)

    def child():
        assert_exponentiates(irc_compiler.parse(WIDE).compile(), 2)
        assert_exponentiates(inherited[0], 3)
        inherited.clear()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def footprint():
    """The bytes that are allocated, and the numbers of threads and of mappings."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("fields", ctypes.c_size_t * 10)]})
    fields = mallinfo().fields
    mappings = Path("/proc/self/maps").read_text().count("\n")
    return np.array([fields[4] + fields[7], len(os.listdir("/proc/self/task")), mappings])


def test_compiling_leaves_nothing_behind_but_new_sizes():
    def growth(programs):
        before = footprint()
        for size, constant in programs:
            program = irc_compiler.parse(f"func f(%x: f32[B, {size}]) {{ %y = add(%x, {constant}.5) return %y }}")
            program.compile().run({"x": np.ones((3, size), np.float32)})
        return footprint() - before

    growth((7, constant) for constant in range(20))
    assert (growth((7, constant) for constant in range(100)) < [100 * 4096, 1, 10]).all()
    assert (growth((size, 0) for size in range(100, 200)) < [100 * 50_000, 1, 10]).all()
