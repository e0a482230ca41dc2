"""Times on a real GPU. Every run starts from arrays that lie on the GPU, and ends when the host has waited for it."""

import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import gpu_transformer
from gpu_command import Irc, sizes_of
from gpu_traffic import least_bytes

COPIED_ELEMENTS = 1 << 26


def median_ms(run: Callable[[], object]) -> float:
    """As `irc bench` takes it."""
    times: list[float] = []
    while len(times) < 13 or sum(times[3:]) < 1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[3:])


def torch_ms(work: Callable[[], object]) -> float:
    import torch

    def run() -> None:
        work()
        torch.cuda.synchronize()

    return median_ms(run)


def inductor_ms(file: Path) -> float:
    import torch
    import workloads
    from torch.fx.experimental.proxy_tensor import make_fx

    workload, operations = workloads.read(file), workloads.torch_operations()
    tensors = [torch.from_numpy(x).cuda() for x in workload.inputs.values()]
    with torch.device("cuda"):
        graph = make_fx(lambda *xs: [y.contiguous() for y in workload.replay(operations, xs)])(*tensors)
    torch.compiler.reset()
    compiled = torch.compile(graph, dynamic=False)
    return torch_ms(lambda: compiled(*tensors))


def xla_ms(file: Path) -> float:
    import jax
    import workloads

    jax.config.update("jax_default_matmul_precision", "highest")
    workload, operations = workloads.read(file), workloads.jax_operations()
    arrays = [jax.device_put(x, jax.devices("gpu")[0]) for x in workload.inputs.values()]
    compiled = jax.jit(lambda *xs: workload.replay(operations, xs)).lower(*arrays).compile()
    return median_ms(lambda: jax.block_until_ready(compiled(*arrays)))


def peers() -> dict[str, Callable[[Path], float]]:
    """Those that are installed, and see a GPU."""
    # JAX would take most of the memory, and leave irc none.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    found: dict[str, Callable[[Path], float]] = {}
    if importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        found["Inductor"] = inductor_ms
    if importlib.util.find_spec("jax") and importlib.import_module("jax").default_backend() == "gpu":
        found["XLA"] = xla_ms
    return found


def copy_rate(irc: Irc, has_torch: bool) -> float:
    """In bytes a millisecond: the faster of irc's simplest kernel and PyTorch's copy."""
    negation = irc.write("copy.ir", f"func f(%x: f32[{COPIED_ELEMENTS}]) {{\n%y = neg(%x)\nreturn %y\n}}")
    times = [irc.bench(negation)["median_ms"]]
    if has_torch:
        import torch

        source, destination = torch.empty(2, COPIED_ELEMENTS, device="cuda")
        times.append(torch_ms(lambda: destination.copy_(source)))
    return 8 * COPIED_ELEMENTS / min(times)


def report_times(irc: Irc, files: list[Path], pattern: str) -> None:
    others = peers()
    rate = copy_rate(irc, "Inductor" in others)
    print(f"A copy moves {rate / 1e6:.0f} GB/s. Peers: {', '.join(others) or 'none'}.\n")
    heads = ["ms, irc", *others, "lead", "of the copy rate"]
    print("| |", " | ".join(heads), "|\n| --- |" + " ---: |" * len(heads))
    for file in files:
        sizes = sizes_of(file)
        irc.on_device("check", file, "--dim", sizes)
        own, theirs = irc.bench(file, "--dim", sizes)["median_ms"], [peer(file) for peer in others.values()]
        lead, share = f"{min(theirs) / own:.2f}x" if theirs else "", least_bytes(irc, file, sizes) / own / rate
        print(f"| {file.stem} |", *(f"{ms:.3f} |" for ms in [own, *theirs]), f"{lead} | {share:.0%} |", flush=True)
    for element in ["f32", "bf16"] if fnmatch("transformer", pattern) else []:
        step = irc.write("transformer.ir", gpu_transformer.program(element))
        own = irc.bench(step, "--wrt=w_*", "--optimizer=adamw")["median_ms"]
        peer = f"; Inductor {torch_ms(gpu_transformer.torch_step(element)):.2f} ms" if "Inductor" in others else ""
        print(f"\nA transformer's training step in {element}: irc {own:.2f} ms{peer}", flush=True)
