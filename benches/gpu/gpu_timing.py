"""Times on a real GPU. Every run starts from arrays that lie on the GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import gpu_peers
import gpu_transformer
from gpu_command import Irc, sizes_of
from gpu_peers import Job, Times
from gpu_traffic import least_bytes

COPIED_ELEMENTS = 1 << 27
# A workload's own arrays fit the GPU's cache, and take about as long as a launch. So each is also timed with its first
# size multiplied by this.
GROWTH = 16
RUNS = "--runs=100"


def grown(irc: Irc, file: Path) -> Path:
    head, _, rest = file.read_text().partition("\n")
    head = re.sub(r"\d+", lambda size: str(int(size[0]) * GROWTH), head, count=1)
    return irc.write(file.name, f"{head}\n{rest}")


def copy_rate(irc: Irc, peer: Times | None) -> float:
    """In bytes a millisecond: the faster of irc's simplest kernel and PyTorch's copy."""
    negation = irc.write("copy.ir", f"func f(%x: f32[{COPIED_ELEMENTS}]) {{\n%y = neg(%x)\nreturn %y\n}}")
    own = irc.bench(negation, RUNS)["median_ms"]
    return 8 * COPIED_ELEMENTS / (min(own, peer.queued_ms) if peer else own)


def report_workloads(irc: Irc, files: list[Path], peers: dict[Job, Times], rate: float, are_queued: bool) -> None:
    print("| | µs, irc | Inductor | XLA | lead | of the copy rate |\n| --- |" + " ---: |" * 5)
    for file in files:
        sizes = sizes_of(file)
        own = irc.bench(file, "--dim", sizes, RUNS)["median_ms"]
        found = [peers.get((peer, file)) for peer in (gpu_peers.inductor, gpu_peers.xla)]
        theirs = [times and (times.queued_ms if are_queued else times.call_ms) for times in found]
        lead = f"{min(ms for ms in theirs if ms) / own:.2f}x" if any(theirs) else ""
        cells = [f"{1e3 * ms:.0f}" if ms else "" for ms in [own, *theirs]]
        share = least_bytes(irc, file, sizes) / own / rate
        print("|", " | ".join([file.stem, *cells, lead, f"{share:.0%}"]), "|", flush=True)


def report_times(irc: Irc, files: list[Path], pattern: str) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda file: irc.on_device("check", file, "--dim", sizes_of(file)), files))
    large = [grown(irc, file) for file in files]
    elements = ["f32", "bf16"] if fnmatch("transformer", pattern) else []
    jobs: list[Job] = [(peer, file) for peer in (gpu_peers.inductor, gpu_peers.xla) for file in files + large]
    jobs += [(gpu_peers.training_step, element) for element in elements]
    peers = gpu_peers.time_jobs([*jobs, (gpu_peers.copy, COPIED_ELEMENTS)])

    rate = copy_rate(irc, peers.get((gpu_peers.copy, COPIED_ELEMENTS)))
    print(f"A copy moves {rate / 1e6:.0f} GB/s.\n\nAt their own sizes, and the host waits for each call:\n")
    report_workloads(irc, files, peers, rate, are_queued=False)
    print(f"\nAt {GROWTH} times the size. The peers' calls are queued, and the host still waits for each of irc's:\n")
    report_workloads(irc, large, peers, rate, are_queued=True)
    for element in elements:
        step = irc.write("transformer.ir", gpu_transformer.program(element))
        own = irc.bench(step, "--wrt=w_*", "--optimizer=adamw", RUNS)
        peer = peers.get((gpu_peers.training_step, element))
        theirs = f"; Inductor {peer.call_ms:.2f} ms, or {peer.queued_ms:.2f} queued" if peer else ""
        print(f"\nA transformer's training step in {element}: irc {own['median_ms']:.2f} ms{theirs}", flush=True)
