"""Times a small transformer's training step on two processes, beside PyTorch's own parallelism, and prints a table.

The plans are tensor parallel, fully sharded and a 1F1B pipeline. irc runs under `mpirun` and PyTorch, eagerly, over
gloo; each process computes on one thread. A step has the gradients and Adam's update, and is timed from one printed
loss to the next. The losses must agree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import parallel_model
from compare import KEEP_MEMORY
from safetensors.torch import save_file

WARM_STEPS = 4
TOLERANCE = 1e-3


@dataclass
class Run:
    losses: list[float]
    step_ms: float


def observe(commands: list[list[object]], environment: dict[str, str]) -> Run:
    """Runs the commands at once. The last prints a line of JSON for each step."""
    processes = [
        subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, env=os.environ | environment)
        for command in commands
    ]
    try:
        lines = [(time.perf_counter(), line) for line in processes[-1].stdout or []]
        if any(process.wait() for process in reversed(processes)):
            sys.exit(f"{' '.join(map(str, commands[-1]))} failed")
    finally:
        for process in processes:
            process.terminate()
    seconds = [end - start for (start, _), (end, _) in pairwise(lines[WARM_STEPS - 1 :])]
    return Run([json.loads(line)["loss"] for _, line in lines], 1e3 * statistics.median(seconds))


def on_irc(irc: Path, plan: str, steps: int, folder: Path) -> Run:
    (folder / "plan.toml").write_text(parallel_model.PLANS[plan])
    command: list[object] = ["mpirun", "--allow-run-as-root", "-n", 2, "--oversubscribe", "--bind-to", "none"]
    command += [irc, "train", folder / "model.ir", "--plan", folder / "plan.toml", "--threads", 1]
    command += ["--data", folder / "data.safetensors", "--init", folder / "init.safetensors", "--wrt", "*.weight"]
    command += ["--loss", "cross-entropy", "--batch", parallel_model.BATCH, "--steps", steps, "--json"]
    return observe([command], {})


def on_pytorch(plan: str, steps: int, folder: Path) -> Run:
    peer, meeting = Path(__file__).with_name("parallel_peer.py"), folder / f"{plan}.meeting"
    return observe([[sys.executable, peer, plan, rank, meeting, "--steps", steps] for rank in (0, 1)], KEEP_MEMORY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"), help="built with the `mpi` feature")
    parser.add_argument("--only", choices=parallel_model.PLANS, help="by default, all")
    parser.add_argument("--steps", type=int, default=20, help=f"to time, after {WARM_STEPS} that are not")
    args = parser.parse_args()
    steps, model = WARM_STEPS + args.steps, parallel_model.Transformer()
    print("| plan | irc, ms | PyTorch, ms | lead | losses differ by |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model.ir").write_text(parallel_model.text(model))
        save_file(model.state_dict(), folder / "init.safetensors")
        save_file(parallel_model.examples(), folder / "data.safetensors")
        for plan in [args.only] if args.only else parallel_model.PLANS:
            ours, theirs = on_irc(args.irc, plan, steps, folder), on_pytorch(plan, steps, folder)
            difference = np.abs(np.divide(ours.losses, theirs.losses) - 1).max()
            if not difference <= TOLERANCE:
                sys.exit(f"{plan}: irc's losses are {ours.losses}, but PyTorch's are {theirs.losses}")
            times = f"{ours.step_ms:.1f} | {theirs.step_ms:.1f} | {theirs.step_ms / ours.step_ms:.2f}x"
            print(f"| {plan} | {times} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
