"""Times an all-reduce between two threads beside adding the same arrays, and measures the memory of a rank."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ELEMENTS = 2 << 20
MANY_RANKS = 512

ADD = f"""
func add(%a: f32[{ELEMENTS}], %b: f32[{ELEMENTS}]) {{
  %total = add(%a, %b)
  return %total
}}"""


def all_reduce(ranks: int, elements: int) -> str:
    """Each rank has one row, and all get the sum of the rows."""
    return f"""
mesh world = [x = {ranks}]
func all_reduce(%rows: f32[{ranks}@x, {elements}] on world) {{
  %total = sum(%rows, axes = [0]) : f32[{elements}] on world
  return %total
}}"""


def step_ms(irc: Path, file: Path, threads: int, operation: str = "") -> float:
    """The time of one launch of the dearest step whose name has `operation` in it."""
    command = [str(irc), "bench", str(file), "--json", "--profile", f"--threads={threads}"]
    steps = json.loads(subprocess.check_output(command))["kernels"]
    step = next(step for step in steps if operation in step["name"])
    return float(step["ms"] / step["launches"])


def peak_megabytes(irc: Path, file: Path) -> float:
    process = subprocess.Popen([irc, "run", file], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"irc failed on {file.name}")
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    irc = parser.parse_args().irc
    with tempfile.TemporaryDirectory() as folder:

        def saved(name: str, text: str) -> Path:
            file = Path(folder, f"{name}.ir")
            file.write_text(text)
            return file

        reducing = step_ms(irc, saved("all_reduce", all_reduce(2, ELEMENTS)), 2, "all_reduce")
        print(f"all-reduce of 8 MB on two ranks  {reducing:.3f} ms")
        for threads in (1, 2):
            adding = step_ms(irc, saved("add", ADD), threads)
            ratio = reducing / adding
            print(f"adding the arrays, --threads={threads}   {adding:.3f} ms; the all-reduce is {ratio:.2f}x")
        few, many = (peak_megabytes(irc, saved("small", all_reduce(ranks, 16))) for ranks in (2, MANY_RANKS))
        print(f"memory of a rank                 {(many - few) / (MANY_RANKS - 2):.3f} MB")


if __name__ == "__main__":
    main()
