"""Times the programs in `kernels/` with fusion and with every stage of it switched off, and prints a table."""

import argparse
import json
from pathlib import Path

from compare import HERE, output_of

UNFUSED = "--no-fuse=sink,reduce-tree,reduce-map,epilogue,attention,anchor,recompute,horizontal"


def measure(irc: Path, file: Path, *flags: str) -> tuple[int, float]:
    """The number of kernels, and the median time in milliseconds."""
    sizes = file.read_text().splitlines()[0].removeprefix("# sizes: ")
    kernels = json.loads(output_of(irc, file, "--pass=fusion", "--emit=stats", *flags))["kernels"]
    return kernels, json.loads(output_of(irc, "bench", file, "--dim", sizes, "--json", *flags))["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irc", type=Path, default=Path("target/release/irc"))
    irc = parser.parse_args().irc
    print("| | kernels, unfused | fused | ms, unfused | fused | gain |\n| --- |" + " ---: |" * 5)
    for file in sorted(HERE.glob("kernels/*.ir")):
        (apart, slow), (fused, fast) = measure(irc, file, UNFUSED), measure(irc, file)
        print(f"| {file.stem} | {apart} | {fused} | {slow:.2f} | {fast:.2f} | {slow / fast:.1f}x |")


if __name__ == "__main__":
    main()
