"""One executable under load: many threads at once, and many runs at changing sizes."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import irc_compiler

LAYER = """func layer(%x: f32[B, S, 24], %w: f32[24, 24]) {
  %h = matmul(%x, %w)
  %mixed = attention(%h, %x, %x)
  %y = sum(%mixed, axes = [1])
  return %y
}"""
TWO_RANKS = '[mesh]\nsp = 2\n[shard]\nx = ["_", "sp", "_"]\n'
TWO_STAGES = '[mesh]\npp = 2\n[pipeline]\naxis = "pp"\nmicro_batches = 3\nbatch = ["x"]\ncuts = ["h"]\n'
RANDOM = np.random.default_rng(0)
W, POOL = RANDOM.standard_normal((24, 24), np.float32) / 5, RANDOM.standard_normal(1 << 16, np.float32)


@pytest.fixture(scope="module", params=[None, TWO_RANKS, TWO_STAGES], ids=["one rank", "two ranks", "two stages"])
def executable(request):
    program = irc_compiler.parse(LAYER)
    return (program.with_plan(request.param) if request.param else program).compile(threads=2, cache=False)


def inputs(batch, length, offset=0):
    return {"x": POOL[offset : offset + batch * length * 24].reshape(batch, length, 24), "w": W}


def in_numpy(x, w):
    scores = (x @ w) @ x.transpose(0, 2, 1) / np.sqrt(24)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ x).sum(1)


def test_many_threads_each_get_their_own_results_and_errors(executable):
    threads = 32
    together = threading.Barrier(threads)

    def work(seed):
        random, kept = np.random.default_rng(seed), []
        together.wait()
        for turn in range(25):
            given = inputs(*random.integers(1, [9, 120, 1000]))
            kept.append((given, executable.run(given)["y"]))
            if turn % 8 == 0:
                with pytest.raises(irc_compiler.InputError):
                    executable.run(given | {"w": W[:5]})
        return kept

    with ThreadPoolExecutor(threads) as pool:
        results = [result for kept in pool.map(work, range(threads)) for result in kept]
    # Only now, so that a result which a later run has written over shows.
    for given, y in results:
        np.testing.assert_allclose(y, in_numpy(**given), atol=1e-3)


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_ten_thousand_runs_at_sizes_that_never_repeat_keep_memory_flat(executable):
    sizes = [(batch, length) for batch in range(1, 101) for length in range(1, 101)]
    RANDOM.shuffle(sizes)
    pool = np.resize(POOL, 100 * 100 * 24)

    def run(sizes):
        for turn, (batch, length) in enumerate(sizes, start=1):
            given = {"x": pool[: batch * length * 24].reshape(batch, length, 24), "w": W}
            y = executable.run(given)["y"]
            assert y.shape == (batch, 24)
            if turn % 20 == 0 or turn == len(sizes):
                np.testing.assert_allclose(y, in_numpy(**given), atol=1e-3)
        return np.array([resident_bytes(), *(len(os.listdir(f"/proc/self/{kind}")) for kind in ["task", "fd"])])

    warm = run([(100, 100), *sizes[:1000]])
    assert (run(sizes[1000:]) - warm <= [2 << 20, 0, 0]).all()
