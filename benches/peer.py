"""Times one peer on one program, saves its results, and prints what `irc bench --json` does.

Each peer runs in a process of its own, on all cores, with static shapes and an empty cache.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import workloads

Run = Callable[[], Sequence[Any]]
Inputs = dict[str, np.ndarray]


def xla(file: Path, inputs: Inputs) -> Callable[[], Run]:
    import jax

    workload, operations = workloads.read(file), workloads.jax_operations()
    arrays = [jax.device_put(x) for x in inputs.values()]

    def build() -> Run:
        compiled = jax.jit(lambda *xs: workload.replay(operations, xs)).lower(*arrays).compile()
        return lambda: jax.block_until_ready(compiled(*arrays))

    return build


def inductor(file: Path, inputs: Inputs) -> Callable[[], Run]:
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    workload, operations = workloads.read(file), workloads.torch_operations()
    tensors = [torch.from_numpy(x) for x in inputs.values()]
    graph = make_fx(lambda *xs: [y.contiguous() for y in workload.replay(operations, xs)])(*tensors)
    torch.compile(lambda x: x + 1)(torch.ones(64))  # start-up is not compile time

    def build() -> Run:
        compiled = torch.compile(graph, dynamic=False)
        compiled(*tensors)
        return lambda: compiled(*tensors)

    return build


def onnxruntime(file: Path, inputs: Inputs) -> Callable[[], Run]:
    from onnxruntime import InferenceSession

    def build() -> Run:
        session = InferenceSession(file, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)

    return build


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return 1e3 * (time.perf_counter() - start), result


def main() -> None:
    peers = {peer.__name__: peer for peer in (xla, inductor, onnxruntime)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    for name in ("file", "inputs", "outputs"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        compile_ms, run = timed(peers[args.peer](args.file, dict(np.load(args.inputs))))
        for _ in range(3):
            run()
        times: list[float] = []
        while len(times) < 10 or sum(times) < 1000:
            times.append(timed(run)[0])
        np.savez(args.outputs, *map(np.asarray, run()))
    print(json.dumps({"compile_ms": compile_ms, "median_ms": statistics.median(times), "min_ms": min(times)}))


if __name__ == "__main__":
    main()
