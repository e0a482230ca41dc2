"""Tests irc on a GPU, and then times it beside Inductor and XLA. `make gpu-bundle` packs this folder into one file.

The tests need only Python, and run under compute-sanitizer if it is on the PATH. A peer is timed if it is installed.
With `--device cuda-sim` there is no GPU and no timing: the traffic of the kernels is reported instead.
"""

import argparse
import lzma
import sys
import tempfile
import zipfile
from pathlib import Path

from gpu_checks import SANITIZER_TOOLS, run_checks
from gpu_command import Irc
from gpu_timing import report_times
from gpu_traffic import report_traffic

PARTS = ["tests", *SANITIZER_TOOLS, "report"]


def unpacked(binary: Path, scratch: Path) -> Path:
    if binary.suffix != ".xz":
        return binary.resolve()
    path = scratch / "irc"
    path.write_bytes(lzma.decompress(binary.read_bytes()))
    path.chmod(0o755)
    return path


def workloads_folder(scratch: Path) -> Path:
    """The folder with `kernels/` and `workloads.py`."""
    here = Path(__file__).parent
    if here.is_dir():
        return here.parent
    with zipfile.ZipFile(here) as bundle:
        bundle.extractall(scratch / "bundle")
    return scratch / "bundle"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("irc", type=Path, help="the binary, perhaps compressed with xz")
    parser.add_argument("--device", choices=["cuda", "cuda-sim"], default="cuda")
    parser.add_argument("--part", choices=PARTS, nargs="+", default=PARTS, help="do only these")
    parser.add_argument("--only", default="*", help="a glob pattern for the names of tests and workloads")
    parser.add_argument("--ptxas", default="ptxas", help="for the registers in the simulator's report")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        irc, folder = Irc(unpacked(args.irc, scratch), args.device, scratch), workloads_folder(scratch)
        sys.path.append(str(folder))
        failures = run_checks(irc, args.only) if "tests" in args.part else 0
        for tool in SANITIZER_TOOLS:
            if tool in args.part and args.device == "cuda":
                failures += run_checks(irc, args.only, tool)
        if failures:
            sys.exit(f"{failures} failed")
        files = sorted(folder.glob(f"kernels/{args.only}.ir"))
        if "report" in args.part and args.device == "cuda":
            report_times(irc, files, args.only)
        elif "report" in args.part:
            report_traffic(irc, files, args.ptxas)


if __name__ == "__main__":
    main()
