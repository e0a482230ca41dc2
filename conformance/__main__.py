"""Runs the parts of the conformance suite, and exits with status 1 if any case fails."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from conformance.harness import Batch, Irc, run_part

# Each is a module of this package with a function `cases(batch: Batch) -> Iterator[Case]`.
PARTS = ("graphs", "gradients", "kernels", "quantised", "optimised")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--irc", type=Path, required=True, metavar="PATH", help="the binary to test")
    parser.add_argument("--quick", action="store_true", help="the small batch that `make test` runs")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "COUNT"), help="draw from these seeds")
    parser.add_argument("-k", default="", metavar="TEXT", help="run only the cases whose names contain this")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases to run at once")
    parser.add_argument(
        "--keep", type=Path, default=Path("target/conformance"), metavar="DIR", help="where failing cases are kept"
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part}; choose from {', '.join(PARTS)}")
    if not os.access(arguments.irc, os.X_OK):
        parser.error(f"{arguments.irc} is not a program")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    chosen = None
    if arguments.seeds:
        first, count = arguments.seeds
        chosen = range(first, first + count)
    batch = Batch(arguments.quick, chosen)
    irc = Irc(arguments.irc.resolve())

    total = failed = 0
    for part in arguments.parts or PARTS:
        cases = importlib.import_module(f"conformance.{part}").cases(batch)
        matching = (case for case in cases if arguments.k in case.name)
        tally = run_part(irc, part, matching, arguments.keep, arguments.jobs)
        total += tally.passed + tally.failed
        failed += tally.failed
    if total == 0:
        print("no case was run")
    return 1 if failed or total == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
