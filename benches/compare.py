"""Times irc beside XLA, Inductor and ONNX Runtime, checks that their results agree, and prints a table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import workloads

HERE = Path(__file__).parent
# The peers' allocator keeps freed memory, so that they do not pay for page faults on each run.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36), "MALLOC_ARENA_MAX": "1"}
# Activations that are rounded to 8 bits leave ONNX Runtime a sixth from its own unoptimised results.
AFTER_QUANTISERS = 0.3


@dataclass
class Race:
    name: str
    ours: dict[str, float]
    peers: dict[str, dict[str, float]]

    def best(self, figure: str) -> float:
        return min(times[figure] for times in self.peers.values())

    def lead(self, figure: str) -> float:
        return self.best(figure) / self.ours[figure]


def output_of(*command: object, environment: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, text=True, env=os.environ | (environment or {}))


def race(irc: Path, file: Path, inputs: Path, flags: list[str], peers: list[str], scratch: Path) -> Race:
    ours, theirs = scratch / "ours.npz", scratch / "theirs.npz"
    output_of(irc, "run", file, *flags, "--inputs", inputs, "-o", ours)
    result = Race(file.stem, json.loads(output_of(irc, "bench", file, *flags, "--inputs", inputs, "--json")), {})
    tolerance = AFTER_QUANTISERS if file.stem.endswith("int8") else 1e-3
    for peer in peers:
        times = output_of(sys.executable, HERE / "peer.py", peer, file, inputs, theirs, environment=KEEP_MEMORY)
        result.peers[peer] = json.loads(times)
        for (name, got), expected in zip(np.load(ours).items(), np.load(theirs).values(), strict=True):
            if got.shape != expected.shape or not np.abs(got - expected).max() <= tolerance * np.abs(expected).max():
                sys.exit(f"{file.stem}: irc and {peer} disagree on {name}")
    print(f"{file.stem}: {result.lead('median_ms'):.2f}x", file=sys.stderr)
    return result


def race_kernel(irc: Path, file: Path, scratch: Path) -> Race:
    workload = workloads.read(file)
    inputs: dict[str, Any] = workload.inputs
    np.savez(scratch / "inputs.npz", **inputs)
    return race(irc, file, scratch / "inputs.npz", ["--dim", workload.sizes], ["xla", "inductor"], scratch)


def table(races: list[Race]) -> str:
    peers = list(races[0].peers)
    rows = [["", "irc, ms", *(f"{peer}, ms" for peer in peers), "lead", "irc ready, ms", "best peer ready, ms"]]
    rows.append(["---"] + ["---:"] * (len(rows[0]) - 1))
    for each in races:
        medians = [f"{times['median_ms']:.2f}" for times in (each.ours, *each.peers.values())]
        ready = [f"{each.ours['compile_ms']:.0f}", f"{each.best('compile_ms'):.0f}"]
        rows.append([each.name, *medians, f"{each.lead('median_ms'):.2f}x", *ready])
    run, start = (statistics.geometric_mean(each.lead(key) for each in races) for key in ("median_ms", "compile_ms"))
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{lines}\n\nGeometric mean: runs {run:.2f}x as fast as the best peer, and is ready {start:.1f}x as soon.\n"


def plot(races: list[Race]) -> str:
    """Bars for irc's lead in run time, with a line where it would be level."""
    left, step = 170, 22
    unit, height = 420 / max(1.0, *(each.lead("median_ms") for each in races)), step * (len(races) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="650" height="{height}"',
        '  font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, each in enumerate(races, 1):
        lead, y = each.lead("median_ms"), step * row
        colour = "#2a7ab0" if lead >= 1 else "#c8553d"
        parts.append(f'<text x="{left - 8}" y="{y}" text-anchor="end">{each.name}</text>')
        parts.append(f'<rect x="{left}" y="{y - 13}" width="{lead * unit:.0f}" height="16" fill="{colour}"/>')
        parts.append(f'<text x="{left + max(lead, 1) * unit + 6:.0f}" y="{y}">{lead:.2f}x</text>')
    parts.append(f'<path d="M{left + unit:.0f} 4V{height - 36}" stroke="black"/>')
    parts.append(f'<text x="{left + unit:.0f}" y="{height - 20}" text-anchor="middle">the best peer</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    parser.add_argument("--models", type=Path, help="the folder that models.py filled; without it, only kernels run")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the programs to time")
    parser.add_argument("--plot", type=Path, metavar="SVG")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        kernels = [race_kernel(args.irc, file, scratch) for file in sorted(HERE.glob(f"kernels/{args.only}.ir"))]
        files = sorted(args.models.glob(f"{args.only}.onnx")) if args.models else []
        models = [race(args.irc, file, file.with_suffix(".0.in.npz"), [], ["onnxruntime"], scratch) for file in files]
    if not kernels + models:
        sys.exit(f"no program matches {args.only}")
    print("\n".join(table(races) for races in (kernels, models) if races))
    if args.plot:
        args.plot.write_text(plot(kernels + models))


if __name__ == "__main__":
    main()
