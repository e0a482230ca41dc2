"""What the workloads' kernels move, as the simulator counts it, and the registers that `ptxas` gives them."""

import math
import re
from pathlib import Path

from gpu_command import Irc, output_of, sizes_of

BYTES = {"f64": 8, "f32": 4, "i64": 8, "i32": 4, "f16": 2, "bf16": 2, "bool": 1}
# The simulator is slow, so the first size of each workload is divided by this.
SHRINKING = 8


def smaller(sizes: str) -> str:
    return re.sub(r"\d+", lambda size: str(max(int(size[0]) // SHRINKING, 1)), sizes, count=1)


def least_bytes(irc: Irc, file: Path, sizes: str) -> int:
    """Those of the arguments and the results."""
    text = irc.on_host(file, "--dim", sizes, "--pass=shapes")
    types = {name: (element, dims) for name, element, dims in re.findall(r"%(\S+?)(?: = .*)? ?: (\w+)\[(.*?)\]", text)}
    names = re.findall(r"%(\S+?):", text.partition("{")[0]) + re.findall(r"%([\w.]+)", text.rpartition("return")[2])
    return sum(BYTES[types[name][0]] * math.prod(map(int, re.findall(r"\d+", types[name][1]))) for name in names)


def most_registers(irc: Irc, file: Path, ptxas: str) -> int:
    """Of any kernel that the workload has while its sizes are symbols. A spill is an error."""
    ptx = irc.scratch / "kernels.ptx"
    irc.on_host(file, "--emit=ptx", "--target-gpu=sm_90", "-o", ptx)
    flags = ["-v", "-arch=sm_90", "--warn-on-spills", "--warning-as-error"]
    said = output_of(ptxas, *flags, ptx, "-o", ptx.with_suffix(".cubin"))
    return max(map(int, re.findall(r"Used (\d+) registers", said)))


def report_traffic(irc: Irc, files: list[Path], ptxas: str) -> None:
    print("| | sizes | MB moved | over the least | coalesced | registers |\n| --- | --- |" + " ---: |" * 4)
    for file in files:
        sizes = smaller(sizes_of(file))
        kernels = irc.bench(file, "--dim", sizes, "--runs=1", "--profile")["kernels"]
        moved, accesses, coalesced = (
            sum(kernel.get(count, 0) for kernel in kernels)
            for count in ("moved_bytes", "accesses", "coalesced_accesses")
        )
        excess, registers = moved / least_bytes(irc, file, sizes), most_registers(irc, file, ptxas)
        cells = [file.stem, sizes, f"{moved / 1e6:.1f}", f"{excess:.2f}x", f"{coalesced / accesses:.1%}", registers]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
