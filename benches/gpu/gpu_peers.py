"""Inductor and XLA on a GPU. The jobs compile side by side in several processes, and are then timed in turn."""

import importlib.util
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import gpu_transformer

QUEUED_CALLS = 50


@dataclass
class Compiled:
    start: Callable[[], Any]
    """Gives the GPU the work."""
    wait: Callable[[Any], object]


@dataclass
class Times:
    call_ms: float
    """Of a call that the host waits for, as `irc bench` takes it."""
    queued_ms: float
    """Of one of many calls with one wait at their end, which hides the host's share unless it is the larger."""


def median_ms(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 8 or sum(times[3:]) < 0.1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[3:])


def times_of(compiled: Compiled, queued: int) -> Times:
    def run(calls: int) -> None:
        for _ in range(calls):
            results = compiled.start()
        compiled.wait(results)

    return Times(median_ms(lambda: run(1)), median_ms(lambda: run(queued)) / queued)


def in_torch(start: Callable[[], Any]) -> Compiled:
    import torch

    return Compiled(start, lambda _: torch.cuda.synchronize())


def inductor(file: Path) -> Compiled:
    import torch
    import workloads
    from torch.fx.experimental.proxy_tensor import make_fx

    workload, operations = workloads.read(file), workloads.torch_operations()
    tensors = [torch.from_numpy(x).cuda() for x in workload.inputs.values()]
    with torch.device("cuda"):
        graph = make_fx(lambda *xs: [y.contiguous() for y in workload.replay(operations, xs)])(*tensors)
    compiled = torch.compile(graph, dynamic=False)
    return in_torch(lambda: compiled(*tensors))


def xla(file: Path) -> Compiled:
    import jax
    import workloads

    jax.config.update("jax_default_matmul_precision", "highest")
    workload, operations = workloads.read(file), workloads.jax_operations()
    arrays = [jax.device_put(x, jax.devices("gpu")[0]) for x in workload.inputs.values()]
    compiled = jax.jit(lambda *xs: workload.replay(operations, xs)).lower(*arrays).compile()
    return Compiled(lambda: compiled(*arrays), jax.block_until_ready)


def training_step(element: str) -> Compiled:
    return in_torch(gpu_transformer.torch_step(element))


def copy(elements: int) -> Compiled:
    import torch

    source, destination = torch.randn(2, elements, device="cuda")
    return in_torch(lambda: destination.copy_(source))


Job = tuple[Callable[[Any], Compiled], Any]
PACKAGES = {inductor: "torch", xla: "jax", training_step: "torch", copy: "torch"}


def serve(jobs: list[Job], parent: Connection) -> None:
    ready = [compile_job(argument) for compile_job, argument in jobs]
    for compiled in ready:
        compiled.wait(compiled.start())
    parent.send(None)
    parent.recv()
    is_long = jobs[0][0] is training_step
    parent.send([times_of(compiled, QUEUED_CALLS // 10 if is_long else QUEUED_CALLS) for compiled in ready])


def time_jobs(jobs: list[Job]) -> dict[Job, Times]:
    """Leaves out those whose package is not installed."""
    # JAX would take most of the memory, and each Inductor would start a compiler on every core.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    shares: list[list[Job]] = []
    for kind, package in PACKAGES.items():
        of_kind = [job for job in jobs if job[0] is kind and importlib.util.find_spec(package)]
        processes = min(len(of_kind), 10 if kind is inductor else 2)
        shares += [of_kind[first::processes] for first in range(processes)]
    context, workers = multiprocessing.get_context("spawn"), []
    for share in shares:
        own, theirs = context.Pipe()
        context.Process(target=serve, args=(share, theirs)).start()
        theirs.close()
        workers.append(own)
    for worker in workers:
        worker.recv()
    times: dict[Job, Times] = {}
    for share, worker in zip(shares, workers, strict=True):
        worker.send(None)
        times |= zip(share, worker.recv(), strict=True)
    for process in multiprocessing.active_children():
        process.join()
    return times
